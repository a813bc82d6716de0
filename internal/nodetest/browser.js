import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

// markup would show as an element, and set window.ran, if a page took it for HTML.
export const markup = `<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>bold</b>`;

let browser;

beforeAll(async () => {
  browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    // Chromium's sandbox cannot start as root.
    chromiumSandbox: process.getuid?.() !== 0,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
  });
});

afterAll(() => browser?.close());

// newPage returns a page with storage of its own, which fails the test if one of its scripts throws.
export async function newPage(options = {}) {
  const page = await browser.newPage({ viewport: { width: 1200, height: 700 }, ...options });
  const errors = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => errors.push(error.message));
  onTestFinished(async () => {
    await page.close();
    expect(errors).toEqual([]);
  });
  return page;
}

export { eventually } from "./eventually.js";

export async function expectMarkupIsText(page) {
  expect(await page.evaluate(() => [window.ran, document.querySelectorAll("body img, body script").length])).toEqual([undefined, 0]);
}

export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
}
