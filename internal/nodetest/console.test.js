import { expect, test } from "vitest";
import { eventually, expectMarkupIsText, markup, newPage, screenshot } from "./browser.js";

const root = process.env.STREAMBED_URL, token = "open-sesame";

async function send(method, id, values, headers = {}) {
  const response = await fetch(`${root}/v1/stream/${encodeURIComponent(id)}`, {
    method,
    body: Array.isArray(values) ? JSON.stringify(values) : values,
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json", ...headers },
  });
  expect(response.ok).toBe(true);
}

async function logIn(page, secret = token) {
  await page.fill("#token", secret);
  await page.press("#token", "Enter");
}

const values = (page) => page.locator("#records td:last-child").allTextContents();
const names = (page) => page.locator("#streams b").allTextContents();

test("with a token it lists streams and tails one, and markup stays text", async () => {
  const name = `${markup} 100% #1?`;
  await send("PUT", name, [{ item: "tea", note: markup }]);
  await send("PUT", "orders/2027", [1, 2, 3]);
  const page = await newPage(), urls = [];
  page.on("request", (request) => urls.push(request.url()));
  await page.goto(`${root}/`);
  await logIn(page, "wrong");
  await eventually(() => page.textContent("#login label")).toMatch(/refused/);
  await screenshot(page, "console-token");
  await logIn(page);
  await eventually(() => names(page)).toEqual([name, "orders/2027", "chat-<i>42</i>"]);

  await page.click("#streams a >> nth=0");
  await eventually(() => page.textContent("#state")).toBe("Live");
  expect(await page.textContent("#title")).toBe(name);
  await send("POST", name, `[${JSON.stringify(markup)}, 12345678901234567891]`);
  const shown = [JSON.stringify({ item: "tea", note: markup }), JSON.stringify(markup), "12345678901234567891"];
  await eventually(() => values(page)).toEqual(shown);
  await screenshot(page, "console-live");
  await page.reload();
  await eventually(() => values(page)).toEqual(shown);
  await expectMarkupIsText(page);
  await send("DELETE", name);
  await eventually(() => page.textContent("#state")).toMatch(/not found/);
  expect([...urls, page.url()].filter((url) => url.includes(token))).toEqual([]);

  // A link to anything but a stream of this handler is not followed.
  await page.goto(`${root}/#../elsewhere/v1/stream/a`);
  await page.waitForSelector("#hint");
  expect(urls.filter((url) => url.split("#")[0].includes("elsewhere"))).toEqual([]);
});

test("it shows a workflow's attempts, and one topic", async () => {
  const page = await newPage({ colorScheme: "dark" });
  await page.goto(`${root}/`);
  await logIn(page);
  await page.selectOption("select", "workflow");
  await eventually(() => names(page)).toEqual(["chat-<i>42</i>"]);
  await page.click("#streams a");
  await eventually(() => page.textContent("#state")).toBe("Closed: completed");
  expect(await page.locator(".replaced td:last-child").allTextContents()).toEqual([`"A river "`, `"keeps <b>no</b> "`]);
  expect(await page.textContent(".notice:last-child td:last-child")).toBe("This producer did not succeed (timed-out) and writes no more.");
  await expectMarkupIsText(page);
  await screenshot(page, "console-workflow");
  await page.setViewportSize({ width: 420, height: 800 });
  await screenshot(page, "console-narrow");
  await page.fill("#topic", "<s>audio</s>");
  await page.press("#topic", "Enter");
  await eventually(async () => (await values(page)).filter((value) => !/^(Attempt|This producer)/.test(value))).toEqual(["binary, in base64: //uQ"]);
});

test("it stays small with many streams and records", async () => {
  const count = (from, n) => Array.from({ length: n }, (_, i) => from + i);
  await Promise.all(count(100, 120).map((i) => send("PUT", `many/${i}`, i === 100 ? count(0, 5000) : undefined)));
  const page = await newPage();
  await page.goto(`${root}/#v1/stream/many%2F100`);
  await logIn(page);
  await eventually(() => values(page)).toEqual(count(4800, 200).map(String));
  await send("POST", "many/100", count(5000, 3000));
  await eventually(() => values(page)).toEqual(count(7000, 1000).map(String));
  await eventually(async () => (await names(page)).length).toBe(100);
  await page.click("#more");
  await eventually(() => names(page)).toContain("many/219");
  await page.selectOption("select", "standalone");
  await page.fill("[name=prefix]", "many/21");
  await eventually(() => names(page)).toEqual(count(210, 10).map((i) => `many/${i}`));
});
