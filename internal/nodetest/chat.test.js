import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { eventually, expectMarkupIsText, markup, newPage, screenshot } from "./browser.js";

const text = `${markup} &amp; 🐻\n\n${readFileSync("../../examples/chat/reply.txt", "utf8").split("\n\n").slice(0, 2).join("\n\n")}\n`;

// open also keeps, in window.seen, each reply that the page has shown since it was loaded.
async function open(url) {
  const page = await newPage();
  await page.addInitScript(() => {
    window.seen = [];
    new MutationObserver(() => seen.push(document.querySelector("#reply")?.textContent ?? "")).observe(document, { subtree: true, childList: true });
  });
  await page.goto(url);
  return page;
}

async function expectTheWholeStory(page) {
  await eventually(() => page.textContent("#state")).toBe("The workflow completed");
  expect(await page.textContent("#reply")).toBe(text);
  expect(await page.textContent("#ending")).toBe("");
  expect(await page.locator("#decisions li").allTextContents()).toEqual(
    expect.arrayContaining([expect.stringMatching(/^discard the draft/), expect.stringMatching(/^accept the reply/)]),
  );
  await expectMarkupIsText(page);
}

test("the page follows the reply through a killed worker and a reload", async () => {
  const file = join(process.env.CHAT_DIR, "reply.txt");
  writeFileSync(file, text);
  const chat = spawn(join(process.env.CHAT_DIR, "chat"), ["-page", file], { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(chat, "exit");
  onTestFinished(() => (chat.kill("SIGINT"), exited));
  let printed = "";
  chat.stdout.on("data", (data) => (printed += data));
  await eventually(() => printed).toMatch(/Open http:\S+ to/);
  const [url] = printed.match(/http:\S+/);

  // This one is never touched: its EventSource alone carries it over the kill.
  const steady = await open(url);
  await steady.waitForSelector("details");
  const reloaded = await open(url);
  await reloaded.waitForFunction(() => document.querySelector("#reply").textContent.length > 200);
  await screenshot(reloaded, "chat-live");
  await reloaded.reload();

  await expectTheWholeStory(steady);
  await expectTheWholeStory(reloaded);
  const [draft] = await steady.locator("del").allTextContents();
  expect(draft).toBe(text.slice(0, Math.max(draft.length, markup.length)));
  const seen = await steady.evaluate(() => window.seen);
  expect(seen.filter((reply) => !text.startsWith(reply)), "a gap or a duplicate was shown").toEqual([]);
  expect(seen.some((reply, i) => reply.length < seen[i - 1]?.length), "the draft was shown, and then taken back").toBe(true);

  await reloaded.reload();
  await expectTheWholeStory(reloaded);
  expect(await reloaded.locator("del").count(), "a reload fetched the retracted draft").toBe(0);
  await steady.click("summary");
  await screenshot(steady, "chat-done");

  // Nobody stops the example's reply, so this stream is made up.
  const stopped = [{ kind: "data", topic: "tokens", producer: "p", value: "Hel" }, { kind: "aborted", producer: "p", outcome: "canceled" }];
  await reloaded.route("**/streams/**", (route) =>
    route.fulfill({ contentType: "text/event-stream", body: `event: data\ndata: ${JSON.stringify(stopped)}\n\nevent: control\ndata: {"streamClosed":true,"outcome":"canceled"}\n\n` }),
  );
  await reloaded.reload();
  await eventually(() => reloaded.textContent("#ending")).toBe("The reply was stopped.");
  expect(await reloaded.textContent("#reply")).toBe("Hel");
  await screenshot(reloaded, "chat-stopped");
  expect((await fetch(`${url}streams/v1/workflow/another`)).status).toBe(403);

  await eventually(() => printed).toMatch(/Killed the worker.*OK: .*until Ctrl-C/s);
  chat.kill("SIGINT");
  expect(await exited).toEqual([0, null]);
}, 240_000);
