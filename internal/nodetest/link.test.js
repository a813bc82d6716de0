import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { eventually, newPage } from "./browser.js";

const site = process.env.SITE_URL;
const say = (word) => fetch(`${site}/say/${word}`, { method: "POST" });

test("an EventSource reads the link's topics until it expires, and then stays closed", async () => {
  const page = await newPage();
  await page.goto(site);
  await say("one");
  const seen = await page.evaluate(async () => {
    const link = await (await fetch("/link")).text();
    const source = new EventSource(`${link}&offset=-1&live=sse`), seen = [];
    source.addEventListener("data", (event) => seen.push(...JSON.parse(event.data).map((record) => record.value)));
    await new Promise((closed) =>
      source.addEventListener("error", (event) => {
        if (event.data) seen.push(JSON.parse(event.data).error);
        if (source.readyState === EventSource.CLOSED) closed();
      }),
    );
    return seen;
  });
  expect(seen).toEqual(["one", "link-expired"]);
});

test("the script in the docs gets a new link at each expiry, and misses nothing", async () => {
  const script = readFileSync("../../docs/http.md", "utf8").match(/```js\n(async function follow[^]*?)```/)[1];
  const page = await newPage();
  let links = 0;
  page.on("request", (request) => (links += request.url() === `${site}/link`));
  await page.goto(site);
  await page.evaluate(`window.seen = []; window.show = (records) => seen.push(...records.map((record) => record.value)); ${script}`);
  await eventually(() => page.evaluate("seen")).toEqual(["one"]);
  await say("two");
  await eventually(() => links).toBeGreaterThan(1);
  await say("three");
  await eventually(() => page.evaluate("seen")).toEqual(["one", "two", "three"]);
});
