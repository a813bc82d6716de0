// How the browsers are started, and the checks that work with either driver. Neither browser makes a request of its own.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";

const which = (program) => execFileSync("which", [program], { encoding: "utf8" }).trim();

export const chromiumOptions = () => ({
  executablePath: process.env.CHROMIUM ?? which("chromium"),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});

export const firefoxOptions = () => ({
  executablePath: process.env.FIREFOX ?? which("firefox-esr"),
  extraPrefsFirefox: {
    // The tests' servers have no names to look up.
    "network.dns.disabled": true,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": false,
    "network.connectivity-service.enabled": false,
    "datareporting.healthreport.uploadEnabled": false,
    "dom.push.connection.enabled": false,
  },
});

// markup would show as an element, and set window.ran, if a page took it for HTML.
export const markup = `<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>bold</b>`;

export async function expectMarkupIsText(page) {
  expect(await page.evaluate(() => [Boolean(window.ran), document.querySelectorAll("body img, body script").length])).toEqual([false, 0]);
}

export async function screenshot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
}
