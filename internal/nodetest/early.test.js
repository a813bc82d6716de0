import { stream } from "@durable-streams/client";
import { expect, test } from "vitest";
import { eventually, newPage } from "./browser.js";

const root = process.env.STREAMBED_URL;

test("a page starts its workflow once its EventSource is open, and misses nothing", async () => {
  const page = await newPage();
  await page.goto(`${root}/`);
  const first = await page.evaluate(
    () =>
      new Promise((resolve) => {
        const source = new EventSource("/v1/workflow/page?offset=now&live=sse");
        source.addEventListener("open", () => fetch("/v1/stream/start/page"));
        source.addEventListener("data", (event) => resolve(JSON.parse(event.data)[0].value));
        source.addEventListener("error", () => resolve("lost the connection"));
      }),
  );
  expect(first).toBe("hello");
});

test.each(["sse", "long-poll"])("the protocol's client waits for a workflow by %s", async (live) => {
  const records = [], answered = [];
  const counting = (url, init) => fetch(url, init).finally(() => answered.push(url));
  const following = await stream({ url: `${root}/v1/workflow/${live}`, live, fetch: counting });
  following.subscribeJson(({ items }) => void records.push(...items));
  await eventually(() => answered.some((url) => url.includes(`live=${live}`))).toBe(true);
  await fetch(`${root}/v1/stream/start/${live}`);
  await following.closed;
  await eventually(() => records.map((record) => record.value)).toEqual(["hello"]);
});
