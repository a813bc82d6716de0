import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { chromiumOptions } from "./browsers.js";

export { expectMarkupIsText, markup, screenshot } from "./browsers.js";

let browser;

beforeAll(async () => {
  // Chromium's sandbox cannot start as root.
  browser = await chromium.launch({ ...chromiumOptions(), chromiumSandbox: process.getuid?.() !== 0 });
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
