import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { eventually, expectMarkupIsText, markup, newPage, screenshot } from "./browser.js";
import { standInForCDN } from "./cdn.js";

// start runs the example with no setting of the developer's own for a model.
async function start(settings = {}) {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("OPENAI_")));
  const program = spawn(process.env.WEBCHAT, { cwd: "../../examples/webchat", env: { ...env, ...settings }, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(program, "exit");
  const interrupt = () => (program.kill("SIGINT"), exited);
  onTestFinished(interrupt);
  let printed = "";
  program.stdout.on("data", (data) => (printed += data));
  await eventually(() => printed).toMatch(/Open http:\S+ to/);
  return { url: printed.match(/http:\S+/)[0], printed: () => printed, interrupt };
}

async function open(url, options) {
  const page = await newPage({ viewport: { width: 820, height: 640 }, ...options });
  await standInForCDN(page);
  await page.goto(url);
  return page;
}

const click = (page, name) => page.getByRole("button", { name, exact: true }).click();
const texts = (page) => page.locator("article .text, article .note, .tool footer").allTextContents();
const lastText = async (page) => (await texts(page)).at(-1) ?? "";
const idle = (page) => page.getByRole("button", { name: "Send" }).waitFor();

async function say(page, text) {
  await idle(page);
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}

test("several turns, tools, stop, a reload, a second tab and a killed worker", async () => {
  const { url, printed, interrupt } = await start();
  const page = await open(url);
  await idle(page);
  await screenshot(page, "webchat-empty");
  await click(page, "What time is it in Tokyo?");
  await eventually(() => lastText(page)).toMatch(/^In Tokyo it is \d\d:\d\d on \w+\.$/);

  await click(page, "Email Ada about lunch");
  await page.getByRole("button", { name: "Allow" }).waitFor();
  await page.reload();
  await page.getByRole("button", { name: "Allow" }).waitFor();
  await screenshot(page, "webchat-approval");
  expect(printed()).not.toContain("An email");
  const approval = page.waitForRequest(`${url}api/chat`);
  await click(page, "Allow");
  await eventually(() => lastText(page)).toMatch(/look in the terminal\.$/);
  expect(printed().match(/An email to "ada@example.com"/g)).toHaveLength(1);
  await click(page, "Email Ada about lunch");
  // A tab that is behind answers the first request again, which must not count as an answer to the second.
  await page.getByRole("button", { name: "Deny" }).waitFor();
  const again = await fetch(`${url}api/chat`, { method: "POST", headers: { "Content-Type": "application/json" }, body: (await approval).postData() });
  expect(await again.text()).toContain("not taken");
  await click(page, "Deny");
  await eventually(() => lastText(page)).toBe("All right, I have not done that.");
  expect(printed().match(/An email/g)).toHaveLength(1);

  // The first page's one response must carry it over the kill.
  const other = await open(page.url(), { colorScheme: "dark", viewport: { width: 390, height: 700 } });
  await idle(other);
  const requests = [];
  page.on("request", (request) => requests.push(new URL(request.url()).pathname));
  await click(page, "Tell me a story");
  await eventually(() => lastText(page)).toMatch(/^A river/);
  await click(page, "Kill the worker");
  await other.reload();
  await screenshot(page, "webchat-killed");
  for (const each of [page, other]) {
    await eventually(() => lastText(each)).toMatch(/^A river.*in order, once\.$/s);
    await idle(each);
  }
  await screenshot(other, "webchat-phone");
  expect((await texts(page)).join().match(/A river/g)).toHaveLength(1);
  expect(await texts(other)).toEqual(await texts(page));
  expect(requests).toEqual(["/api/chat", "/api/kill-worker"]);
  expect(printed()).toContain("Killing the worker");

  await say(page, `${markup} 🐻`);
  await eventually(() => lastText(page)).toMatch(/an email\.$/);
  expect(await lastText(page)).toContain(`${markup} 🐻`);
  await expectMarkupIsText(page);

  await click(page, "Tell me a story");
  await eventually(() => lastText(page)).toMatch(/^A river/);
  await click(page, "Stop");
  await eventually(() => lastText(page)).toBe("Stopped");
  await idle(page);
  const before = await texts(page);
  await page.reload();
  await eventually(() => texts(page)).toEqual(before);

  expect((await fetch(`${url}api/kill-worker`, { method: "POST", headers: { "Sec-Fetch-Site": "cross-site" } })).status).toBe(403);
  expect(await interrupt()).toEqual([0, null]);
}, 240_000);

test("another endpoint is used if the environment names one, and its failure ends the reply", async () => {
  const requests = [];
  let working = false;
  const model = createServer(async (request, response) => {
    requests.push({ path: request.url, key: request.headers.authorization, ...(await json(request)) });
    if (!working) return response.writeHead(500).end("the password is hunter2");
    const chunk = { id: "1", choices: [{ index: 0, delta: { content: "From elsewhere" }, finish_reason: "stop" }] };
    response.writeHead(200, { "Content-Type": "text/event-stream" }).end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  }).listen(0, "127.0.0.1");
  await once(model, "listening");
  onTestFinished(() => void model.close());
  const { url } = await start({ OPENAI_BASE_URL: `http://127.0.0.1:${model.address().port}/v1/`, OPENAI_API_KEY: "made-up", OPENAI_MODEL: "small" });

  const page = await open(url);
  await say(page, "One");
  await eventually(() => page.getByRole("alert").textContent()).toBe("The reply failed. Try again");
  working = true;
  await click(page, "Try again");
  await eventually(() => texts(page)).toEqual(["One", "From elsewhere"]);
  await say(page, "Two");
  await eventually(() => texts(page)).toEqual(["One", "From elsewhere", "Two", "From elsewhere"]);
  expect(requests.at(-1)).toMatchObject({ path: "/v1/chat/completions", key: "Bearer made-up", model: "small", stream: true });
  expect(requests.at(-1).messages.slice(1).map(({ content }) => content)).toEqual(["One", "From elsewhere", "Two"]);
}, 240_000);
