// Drives the console in the browser that BROWSER names. Playwright cannot drive a stock Firefox, so this uses Puppeteer for both.
import { connect, createServer } from "node:net";
import puppeteer from "puppeteer-core";
import { afterAll, afterEach, beforeAll, expect, onTestFinished } from "vitest";
import { chromiumOptions, firefoxOptions, screenshot } from "./browsers.js";

export const root = process.env.STREAMBED_URL, token = "open-sesame";
export let page;
let browser;
const errors = [];

beforeAll(async () => {
  const options = process.env.BROWSER === "firefox" ? { ...firefoxOptions(), browser: "firefox" } : chromiumOptions();
  // Chromium's sandbox cannot start as root.
  if (process.getuid?.() === 0) options.args?.push("--no-sandbox");
  // One browser is dark, so that the pictures show both schemes.
  if (options.extraPrefsFirefox) options.extraPrefsFirefox["ui.systemUsesDarkTheme"] = 1;
  browser = await puppeteer.launch({ ...options, timeout: 90_000, env: { ...process.env, TZ: "Asia/Tokyo" } });
  page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  // Firefox asks for an icon for the style sheet that open visits.
  page.on("pageerror", (error) => error.message.includes("/favicon.ico") || errors.push(error.message));
});

afterEach(() => expect(errors.splice(0)).toEqual([]));
afterAll(() => browser?.close());

// open loads the console afresh with this token, or with none if it is null.
export async function open(address = {}, { at = root, secret = token, width = 1280 } = {}) {
  await page.setViewport({ width, height: 720 });
  await page.goto(`${at}/console/page.css`);
  await page.evaluate((secret) => (secret ? sessionStorage.setItem("streambed-token", secret) : sessionStorage.clear()), secret);
  await page.goto(`${at}/#${new URLSearchParams(address)}`);
}

export async function send(method, id, body, headers = {}) {
  const response = await fetch(`${root}/v1/stream/${encodeURIComponent(id)}`, {
    method,
    body: Array.isArray(body) ? JSON.stringify(body) : body,
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json", ...headers },
  });
  expect(response.ok).toBe(true);
}

// texts returns those of the elements that can be seen.
export const texts = (selector) =>
  page.evaluate((selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility()).map((e) => e.textContent), selector);
export const text = async (selector) => (await texts(selector)).join("|");
export const values = () => texts("#records .value");
export const address = () => page.evaluate(() => Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
export const focused = () => page.evaluate(() => document.activeElement.id || document.activeElement.querySelector("b")?.textContent);
export const picture = (name) => screenshot(page, `console-${name}-${process.env.BROWSER}`);

// type replaces a box's text, as pasting would.
export const type = (selector, value) =>
  page.evaluate((selector, value) => {
    const box = Object.assign(document.querySelector(selector), { value });
    box.focus();
    box.dispatchEvent(new InputEvent("input", { bubbles: true, inputType: "insertFromPaste" }));
  }, selector, value);

export async function enter(selector, value) {
  await type(selector, value);
  await page.keyboard.press("Enter");
}

export const scrollTo = (top) => page.evaluate((top) => void (document.querySelector("#scroller").scrollTop = top), top);

// topValue returns that of the row at the top of the box.
export const topValue = () =>
  page.evaluate(() => {
    const { left, top } = document.querySelector("#scroller").getBoundingClientRect();
    return document.elementFromPoint(left + 5, top + document.querySelector("thead").offsetHeight + 4).closest("tr")?.lastChild.textContent;
  });

// relay returns another way to the server, which can be made to freeze or to refuse.
export async function relay() {
  const target = new URL(root), sockets = new Set(), held = [];
  let state = "open";
  const server = createServer((near) => {
    if (state === "refusing") return near.destroy();
    const far = connect(target.port, target.hostname);
    sockets.add(near);
    near.pipe(far);
    far.on("data", (data) => (state === "frozen" ? held.push(() => near.write(data)) : near.write(data)));
    for (const socket of [near, far]) socket.on("error", () => {}).on("close", () => (near.destroy(), far.destroy()));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  function set(next) {
    state = next;
    for (const write of held.splice(0)) write();
    if (state === "refusing") for (const socket of sockets) socket.destroy();
  }
  onTestFinished(async () => {
    await page.goto("about:blank");
    set("refusing");
    server.close();
  });
  return { at: `http://127.0.0.1:${server.address().port}${target.pathname}`, set };
}
