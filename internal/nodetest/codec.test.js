import { stream } from "@durable-streams/client";
import { expect, test } from "vitest";
import { eventually, newPage } from "./browser.js";

const root = process.env.STREAMBED_URL;
const tokens = Array.from({ length: 30 }, (_, i) => i);

async function send(method, id, body) {
  const response = await fetch(`${root}/v1/stream/${id}`, { method, body, headers: { "Content-Type": "application/json" } });
  expect(response.ok).toBe(true);
}

// write sends the first token, and the rest once the reader has that.
async function write(id, received) {
  for (const token of tokens) {
    await send("POST", id, JSON.stringify(token));
    if (token === 0) await eventually(received).toEqual([0]);
  }
  await eventually(received).toEqual(tokens);
}

test("an EventSource gets every token once", async () => {
  await send("PUT", "page");
  const page = await newPage();
  await page.goto(`${root}/`);
  await page.evaluate(() => {
    window.values = [];
    new EventSource("/v1/stream/page?view=records&offset=-1&live=sse").addEventListener("data", (event) => {
      values.push(...JSON.parse(event.data).map((record) => record.value));
    });
  });
  await write("page", () => page.evaluate("values"));
});

test.each(["sse", "long-poll"])("the protocol's client gets every token once by %s", async (live) => {
  await send("PUT", live);
  const values = [];
  const following = await stream({ url: `${root}/v1/stream/${live}`, live });
  const stop = following.subscribeJson(({ items }) => void values.push(...items));
  await write(live, () => values);
  stop();
});
