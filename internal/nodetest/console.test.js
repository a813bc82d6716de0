import { expect, test } from "vitest";
import { expectMarkupIsText, markup } from "./browsers.js";
import { address, enter, focused, open, page, picture, relay, root, scrollTo, send, text, texts, token, topValue, type, values } from "./consolepage.js";
import { eventually } from "./eventually.js";

const range = (from, n) => Array.from({ length: n }, (_, i) => from + i);
const shown = (from, n) => range(from, n).map(String);
const names = () => texts("#streams b");
const lastValue = async () => (await values()).at(-1);
const isLive = () => eventually(() => text("#state")).toBe("Live");

// choose searches for a stream, and opens the first that is found.
async function choose(id) {
  await type("#search", id);
  await eventually(async () => (await names())[0]).toBe(id);
  await page.evaluate(() => document.querySelector("#streams a").click());
  await eventually(() => text("#title")).toBe(id);
}

test("it explains a workflow's stream", async () => {
  await open();
  await choose("chat-42");
  await eventually(() => texts(".superseded .value")).toEqual([`"A river "`, `"keeps no "`]);
  await eventually(() => texts("#records .notice .value")).toEqual([
    "A retry or a reset supersedes this producer's records from offset 1 on.",
    "This producer timed out, and writes no more. Its records stay.",
  ]);
  expect(await texts("#records .data .agent")).toEqual(["research-7", "research-7"]);
  expect((await texts("#records .time"))[0]).toMatch(/^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} GMT\+9$/);
  await eventually(() => texts("#topics a")).toEqual(["status", "tokens"]);
  await eventually(() => texts("#inspection li")).toEqual([
    "activity answerattempt 2",
    "research-7activity searchtimed-out",
    expect.stringMatching(/^Run 0194c3a2-7b1e.*, from event 21\. Staged \d{4}/),
    expect.stringMatching(/^Run 0194c3a2-7b1e.* is reading, and keeps all from offset \d/),
  ]);
  await type("#search", "");
  await page.select("#kind", "workflow");
  await eventually(names).toEqual([...Array(3).fill("invoice-2027"), "chat-42"]);
  await picture("records");

  await page.click("#topics a:last-child");
  await page.click("#as-text");
  await eventually(() => texts("#text section:not(.notice) p")).toEqual(["A river keeps no ", "The bed has it all.The producer has finished this topic.", "Found three sources."]);
  expect(await texts("#text .superseded")).toEqual(["A river ", "keeps no "]);
  expect(await address()).toMatchObject({ id: "chat-42", namespace: "support", topic: "tokens", view: "text" });
  await picture("text");
});

test("any record of a large stream can be reached, and the URL keeps the place", async () => {
  await open({ id: "large" });
  await eventually(values).toEqual(shown(49_800, 200));
  await eventually(() => text("#range")).toMatch(/50,000 records · Offsets 49,800 to 49,999 are loaded/);
  for (let first = 49_600; first >= 48_600; first -= 200) {
    await scrollTo(0);
    await eventually(async () => (await values())[0]).toBe(String(first));
  }
  expect(await values()).toEqual(shown(48_600, 1000));
  await scrollTo(1e6);
  await eventually(values).toEqual(shown(48_800, 1000));

  await page.click("#start");
  await eventually(values).toEqual(shown(0, 200));
  await enter("#offset", "31,337");
  await eventually(topValue).toBe("31337");
  await scrollTo(3000);
  await eventually(async () => (await address()).at).not.toBe("31337");
  const { at } = await address();
  await page.reload();
  await eventually(topValue).toBe(at);

  await enter("#topic", "rare");
  await eventually(values).toEqual(["5", "10005", "20005", "30005", "40005"]);
  await page.evaluate(() => history.back());
  await eventually(topValue).toBe(at);
  await enter("#offset", "70000");
  await eventually(() => text("#problem")).toBe("The stream has no offset “70000”. The last is 49,999.");
  await eventually(lastValue).toBe("49999");

  await page.click("#as-text");
  for (let first = 49_000; first >= 44_000; first -= 1000) {
    await eventually(() => text("#text p > :first-child")).toBe(String(first));
    if (first > 44_000) await scrollTo(0);
  }
  expect(await texts("#text p > *")).toEqual(shown(44_000, 5000));
});

test("a burst neither moves a reader nor loses a record, and the list keeps count", async () => {
  await send("PUT", "burst", range(0, 200));
  await open();
  await choose("burst");
  await eventually(values).toEqual(shown(0, 200));
  await scrollTo(2000);
  await eventually(address).toHaveProperty("at");
  const place = await topValue();
  await send("POST", "burst", range(200, 1500));
  await eventually(() => text("#later")).toBe("Later records");
  expect([await values(), await topValue(), await text("#streams .count")]).toEqual([shown(0, 400), place, "1,700 records"]);
  await scrollTo(1e6);
  await eventually(values).toEqual(shown(0, 600));

  await page.click("#end");
  await eventually(lastValue).toBe("1699");
  await send("POST", "burst", range(1700, 5000));
  await eventually(lastValue).toBe("6699");
  await send("POST", "burst", [6700]);
  await eventually(lastValue).toBe("6700");
  expect(await address()).not.toHaveProperty("at");
  expect(await page.$eval("#scroller", (box) => box.scrollHeight - box.scrollTop - box.clientHeight)).toBeLessThan(2);
});

test("a notice far ahead strikes out the records in view", async () => {
  await open({ id: "retried", at: 0 });
  await eventually(values).toEqual(shown(0, 200));
  expect(await texts(".superseded")).toEqual([]);
  await send("PUT", "retry/retried");
  await eventually(() => texts(".superseded .value")).toEqual(shown(0, 3));
  await page.reload();
  await eventually(() => texts(".superseded .value")).toEqual(shown(0, 3));
});

test("search finds a stream in any namespace, and tells like ones apart", async () => {
  const long = (end) => `tenant/${"0123456789".repeat(12)}/${end}`;
  await Promise.all([long("north"), long("south"), ...range(100, 120).map((i) => `many/${i}`)].map((id) => send("PUT", id)));
  await open();
  await eventually(async () => (await names()).length).toBe(100);
  await page.click("#next");
  await eventually(names).toContain("many/219");
  expect((await names()).length).toBeLessThan(100);

  await type("#search", "invoice");
  await eventually(names).toEqual(Array(3).fill("invoice-2027"));
  expect(await texts("#streams .badge")).toEqual(["completed", "failed", "open"]);
  await type("#search", "52D1");
  await eventually(() => texts("#streams .run")).toEqual(["run 0194c3a1-52d1-7e90-8a41-d3b6f27c09e1", expect.stringMatching(/GMT\+9$/)]);
  await page.click("#streams a");
  await eventually(values).toEqual(["1"]);
  expect(await text("#state")).toBe("Closed: failed");
  await type("#namespace", "support");
  await eventually(() => text("#note")).toMatch(/^No stream matches/);

  await type("#namespace", "");
  await type("#search", "tenant");
  await eventually(names).toEqual([long("north"), long("south")]);
  expect(await page.$$eval("#streams b", (all) => all.some((b) => b.scrollWidth > b.clientWidth))).toBe(false);
});

test("streams with odd names open, and markup stays text", async () => {
  await send("PUT", markup, [markup]);
  await open();
  for (const id of [".", "..", "__ds/x", "a/../b?c#d%&=+", "in a namespace"]) {
    await choose(id);
    await eventually(values).toEqual([id]);
  }
  await eventually(() => text("#inspection li")).toBe("<img src=x>");
  await expectMarkupIsText(page);
  await choose(markup);
  await page.click("#as-text");
  await eventually(() => text("#text p")).toBe(markup);
  await expectMarkupIsText(page);
});

test("values are shown as they were written", async () => {
  const written = [`{"price":1.0,"2":1e3,"1":-0.0,"1":"\\u00e9"}`, "12345678901234567891", JSON.stringify(`${"x".repeat(5000)}end`)];
  await send("PUT", "exact", `[${written}]`);
  await open({ id: "exact" });
  await eventually(values).toEqual([written[0], written[1], `${written[2].slice(0, 4000)}Show 1,005 more characters`]);
  await page.click("#records button");
  expect(await lastValue()).toBe(`${written[2]}Show less`);

  // A writer of text may cut it inside a character.
  const bytes = Buffer.from("río"), asText = { "Content-Type": "text/plain" };
  await send("PUT", "cut", bytes.subarray(0, 2), asText);
  await send("POST", "cut", bytes.subarray(2), asText);
  await open({ id: "cut", view: "text" });
  await eventually(() => text("#text p")).toBe("río");
});

test("it decodes values, and says how to see one that it cannot", async () => {
  await open({ id: "sealed" });
  await eventually(values).toEqual([
    `"unlocked"`,
    expect.stringMatching(/^The codec did not decode this value \(binary\/lost-key\)/),
    expect.stringMatching(/^Encoded as binary\/encrypted\. To see it, .*--codec-endpoint/),
    "binary/plain, in base64: //uQ",
    `"unlocked"`,
  ]);
});

test("it does not say Live while the server is frozen or away", async () => {
  const way = await relay();
  await send("PUT", "outage", [1]);
  await open({ id: "outage" }, way);
  await isLive();
  way.set("frozen");
  await eventually(() => text("#state")).toBe("Not answering");
  await picture("frozen");
  way.set("open");
  await isLive();
  way.set("refusing");
  await eventually(() => text("#problem")).toBe("The server cannot be reached. This page keeps trying.");
  await send("POST", "outage", [2]);
  way.set("open");
  await eventually(values).toEqual(["1", "2"]);
  expect([await text("#state"), await text("#problem")]).toEqual(["Live", ""]);
});

test("a stream that is deleted and made again keeps no old row", async () => {
  await open({ id: "again" });
  await eventually(() => text("#problem")).toMatch(/^There is no such stream yet/);
  await send("PUT", "again", ["old"]);
  await eventually(values).toEqual([`"old"`]);
  await send("DELETE", "again");
  await send("PUT", "again", ["new"]);
  await eventually(() => text("#problem a")).toMatch(/^Open the stream/);
  expect([await text("#state"), await values()]).toEqual(["Deleted", []]);
  await page.click("#problem a");
  await eventually(values).toEqual([`"new"`]);
});

test("what is empty or truncated says so, and what to do", async () => {
  await open({}, { at: process.env.EMPTY_URL, secret: null });
  await eventually(() => text("#note")).toMatch(/^This store has no streams yet.*curl -X PUT --json/);
  expect(await text("#logout")).toBe("");
  await picture("empty");
  await send("PUT", "blank");
  await open({ id: "blank" });
  await eventually(() => text("#empty")).toMatch(/^The stream has no records yet/);
  await open({ id: "large", topic: "typo" });
  await eventually(() => text("#empty")).toMatch(/^No record has the topic “typo”/);
  await open({ id: "trimmed", at: 3 });
  await eventually(values).toEqual(["The records from offset 3 to 14 were truncated.", ...shown(15, 5)]);
  await page.click("#end");
  await eventually(values).toEqual(shown(15, 5));
  expect(await text("#top-note")).toBe("The records before offset 15 were truncated.");
});

test("a token can be mistyped, limited and forgotten", async () => {
  await open({ id: "trimmed" }, { secret: "kept’by an older page" });
  await eventually(focused).toBe("token");
  await enter("#token", "open’sesame");
  await eventually(() => text("#refusal")).toMatch(/cannot contain ’ \(U\+2019\)/);
  await picture("token");
  await enter("#token", "wrong");
  await eventually(() => text("#refusal")).toMatch(/refused/);
  await enter("#token", token);
  await isLive();
  const urls = await page.evaluate(() => [location.href, ...performance.getEntriesByType("resource").map((entry) => entry.name)]);
  expect(urls.filter((url) => url.includes(token) || !url.startsWith(root))).toEqual([]);

  await Promise.all([page.waitForNavigation(), page.click("#logout")]);
  await eventually(focused).toBe("token");
  await enter("#token", "reader");
  await eventually(values).toEqual(shown(15, 5));
  for (const place of ["#note", "#inspection"]) await eventually(() => text(place)).toMatch(/^You are not allowed to see this/);
});

test("the keyboard reaches everything in a few presses", async () => {
  await open();
  await eventually(names).toContain("..");
  for (const key of ["/", "ArrowDown", "ArrowDown"]) await page.keyboard.press(key);
  expect(await focused()).toBe("..");
  await page.keyboard.press("Enter");
  await eventually(values).toEqual([".."]);
  let presses = 0;
  for (; presses < 10 && (await focused()) !== "topic"; presses++) await page.keyboard.press("Tab");
  expect(presses).toBeLessThanOrEqual(2);

  await open({ id: "large" });
  await eventually(lastValue).toBe("49999");
  for (const key of ["g", "7", "Enter"]) await page.keyboard.press(key);
  await eventually(topValue).toBe("7");
  await page.keyboard.press("End");
  await eventually(lastValue).toBe("406");
});

test("values have room at every width", async () => {
  await open();
  await choose("chat-42");
  await eventually(values).toContain(`"sources."`);
  for (const width of [1920, 1700, 1400, 1200, 1000, 900, 850, 800, 600, 320, 380]) {
    await page.setViewport({ width, height: 720 });
    const measure = () => page.evaluate(() => [document.querySelector("#records .value").clientWidth > 260, document.documentElement.scrollWidth <= innerWidth]);
    expect([width, ...(await measure())]).toEqual([width, true, true]);
    if ([1920, 850, 380].includes(width)) await picture(width);
  }
  await page.click("#as-details");
  await eventually(() => texts("#topics a")).toEqual(["status", "tokens"]);
  await picture("details");
  await page.click("#back");
  await eventually(focused).toBe("chat-42");
});
