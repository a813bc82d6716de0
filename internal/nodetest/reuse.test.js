import { stream } from "@durable-streams/client";
import { expect, test } from "vitest";
import { eventually, newPage } from "./browser.js";

const site = process.env.SITE_URL;

async function say(id, ...words) {
  for (const word of words) await fetch(`${site}/say/${id}/${word}`, { method: "POST" });
}

test.each(["sse", "long-poll"])("the protocol's client goes on to the next workflow by %s", async (live) => {
  const seen = [];
  const following = await stream({ url: `${site}/v1/workflow/${live}?reuse=follow`, live });
  following.subscribeJson(({ items }) => void seen.push(...items.map((record) => record.value ?? record.kind)));
  await say(live, "a", "bye");
  await eventually(() => seen).toEqual(["a", "bye"]);
  await say(live, "bye", "b");
  await eventually(() => seen).toEqual(["a", "bye", "reused", "bye", "reused", "b"]);
  following.cancel();
});

test("an open EventSource goes on to the next workflow if it asks to, also after its connection is cut", async () => {
  const page = await newPage();
  await page.goto(site);
  await page.evaluate(() => {
    window.listen = (query) => {
      const source = new EventSource(`/v1/workflow/page?offset=-1&live=sse${query}`);
      Object.assign(source, { seen: [], opens: 0 });
      source.addEventListener("open", () => source.opens++);
      source.addEventListener("data", (event) => source.seen.push(...JSON.parse(event.data).map((record) => record.value ?? record.outcome)));
      return source;
    };
    [window.follows, window.stays] = [listen("&reuse=follow"), listen("")];
  });
  await say("page", "a");
  await eventually(() => page.evaluate("[follows.seen, stays.seen]")).toEqual([["a"], ["a"]]);
  await say("page", "bye", "b");
  await eventually(() => page.evaluate("follows.seen")).toEqual(["a", "bye", "completed", "b"]);
  await eventually(() => page.evaluate("stays.readyState === EventSource.CLOSED")).toBe(true);
  expect(await page.evaluate("[stays.seen, follows.opens]")).toEqual([["a", "bye"], 1]);

  await say("page", "bye");
  await page.evaluate(async () => {
    const cut = new Promise((resolve) => follows.addEventListener("error", resolve));
    await Promise.all([cut, fetch("/cut", { method: "POST" }).catch(() => {})]);
  });
  await eventually(() => page.evaluate("follows.opens")).toBeGreaterThan(1);
  await say("page", "c");
  await eventually(() => page.evaluate("follows.seen")).toEqual(["a", "bye", "completed", "b", "bye", "completed", "c"]);
});
