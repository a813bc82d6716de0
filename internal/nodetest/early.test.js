import { expect, test } from "vitest";
import { newPage } from "./browser.js";

test("an EventSource outlasts a workflow that has not started, and misses nothing", async () => {
  const page = await newPage();
  await page.goto(`${process.env.STREAMBED_URL}/`);
  const first = await page.evaluate(
    () =>
      new Promise((resolve) => {
        const source = new EventSource("/v1/workflow/late?offset=now&live=sse");
        source.addEventListener("data", (event) => resolve(JSON.parse(event.data)[0].value));
        source.addEventListener("error", () => source.readyState === EventSource.CLOSED && resolve("gave up"));
      }),
  );
  expect(first).toBe("hello");
});
