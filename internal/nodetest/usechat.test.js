import { validateUIMessages } from "ai";
import { expect, test } from "vitest";
import { newPage } from "./browser.js";
import { importMap, standInForCDN } from "./cdn.js";
import { activity, base, ends, fail, newChat, post, publish, scenarios, shows } from "./scenarios.js";

// The page has the stock hook and transport. Its fetch is wrapped only to let the test see the responses.
const html = `<!doctype html>${importMap}<div id="app"></div><script type="module">
  import { useChat } from "@ai-sdk/react";
  import { lastAssistantMessageIsCompleteWithApprovalResponses as approved, lastAssistantMessageIsCompleteWithToolCalls as answered } from "ai";
  import { createElement } from "react";
  import { createRoot } from "react-dom/client";

  const id = location.search.slice(1);
  const messages = await (await fetch("/api/chat/" + id)).json();
  const realFetch = fetch;
  window.fetch = async (...args) => {
    const seen = (window.last = { text: "" });
    const response = await realFetch(...args);
    seen.status = response.status;
    response.clone().body?.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write: (text) => void (seen.text += text) })).catch(() => {});
    return response;
  };
  window.heard = [];
  function Chat() {
    window.chat = useChat({
      id, messages, resume: true,
      sendAutomaticallyWhen: (state) => approved(state) || answered(state),
      onToolCall: ({ toolCall }) => void heard.push(toolCall.toolCallId),
      onData: (part) => void (part.transient && heard.push(part.data)),
    });
    return createElement("pre", null, JSON.stringify({ messages: chat.messages, status: chat.status, error: chat.error?.message }));
  }
  createRoot(document.querySelector("#app")).render(createElement(Chat));
</script>`;

function linesOf(message) {
  if (message.role === "user") return ["user"];
  return message.parts.flatMap((part) => {
    const coming = part.state === "streaming" ? "…" : "";
    if (part.type === "step-start") return [];
    if (part.type === "text") return [part.text + coming];
    if (part.type === "reasoning") return [`thinking: ${part.text}${coming}`];
    if (part.type.startsWith("data-")) return [`${part.type.slice(5)}: ${JSON.stringify(part.data)}`];
    if (!part.toolCallId) return [part.type];
    const states = { "output-available": part.output, "output-error": part.errorText, "output-denied": "denied", "approval-requested": "asking" };
    return [`${part.toolCallId}: ${states[part.state] ?? "running"}`];
  });
}

async function openTab(id) {
  const page = await newPage();
  await standInForCDN(page);
  await page.route(`${base}/page?*`, (route) => route.fulfill({ body: html, contentType: "text/html; charset=utf-8" }));
  await page.goto(`${base}/page?${id}`);
  await page.waitForFunction(() => window.last?.status);
  const rendered = async () => JSON.parse(await page.textContent("pre"));
  const received = async () => [...(await page.evaluate(() => last.text)).matchAll(/^data: (\{.*)\n/gm)].map(([, data]) => JSON.parse(data));
  return {
    page,
    rendered,
    received,
    say: (...stages) => page.evaluate((text) => void chat.sendMessage({ text }), JSON.stringify(stages)),
    approve: (answers) => page.evaluate((answers) => Object.entries(answers).forEach(([id, approved]) => chat.addToolApprovalResponse({ id, approved })), answers),
    giveResult: (toolCallId, output) => page.evaluate((result) => void chat.addToolOutput(result), { tool: "look", toolCallId, output }),
    hangUp: () => page.evaluate(() => chat.stop()),
    shown: async () => (await rendered()).messages.flatMap(linesOf),
    async ending() {
      const { status, error } = await rendered();
      if (status !== "ready") return error;
      if ((await page.evaluate(() => last.status)) === 204) return "none";
      return { finish: "done", abort: "stopped" }[(await received()).at(-1)?.type];
    },
  };
}

scenarios(openTab);

test("the AI SDK's own chunks pass through, and History has the message that the client made of them", async () => {
  const { id, gate, open } = newChat();
  const delta = (delta) => ({ type: "text-delta", id: "0", delta });
  const firstStep = [
    { type: "start", messageId: "ignored", messageMetadata: { model: { name: "m" } } },
    { type: "start-step" },
    { type: "tool-input-start", toolCallId: "t", toolName: "look", dynamic: true },
    { type: "tool-input-delta", toolCallId: "t", inputTextDelta: `{"a":` },
    { type: "tool-input-delta", toolCallId: "t", inputTextDelta: "1}" },
    { type: "tool-input-available", toolCallId: "t", toolName: "look", input: { a: 1 }, dynamic: true },
    { type: "tool-output-available", toolCallId: "t", output: "found" },
    { type: "finish-step" },
    { type: "start-step" },
    { type: "text-start", id: "0" },
  ];
  const tab = await openTab(id);
  await tab.say([
    activity(
      [...firstStep, delta("Wrong"), gate("retry"), { type: "error", errorText: "taken back" }, fail],
      [...firstStep, delta("No"), { type: "reset-step" }, { type: "text-start", id: "0" }, delta("Ri"), delta("ght"), { type: "text-end", id: "0" },
        { type: "source-url", sourceId: "s", url: "https://example.com/" }, { type: "STEP_STARTED", stepName: "not ours" },
        { type: "finish", finishReason: "length", messageMetadata: { model: { tokens: 2 } } }],
    ),
  ]);
  await shows(tab, "user", "t: found", "Wrong…");
  await open("retry");
  await ends(tab, "done", "user", "t: found", "Right", "source-url");
  expect((await tab.received()).at(-1)).toEqual({ type: "finish", finishReason: "length" });
  const { messages } = await tab.rendered();
  expect(messages[1].metadata).toEqual({ model: { name: "m", tokens: 2 } });
  const history = await (await fetch(`${base}/api/chat/${id}`)).json();
  expect(history).toEqual(messages);
  await validateUIMessages({ messages: history });
});

test("a retry calls no callback again", async () => {
  const { id, gate, open } = newChat();
  const tab = await openTab(id);
  await tab.say(
    [publish({ toolCall: { id: "server", name: "look" } }, { data: { name: "toast", value: "hi", transient: true } })],
    [activity(["Wrong", gate("retry"), fail], ["Right"])],
  );
  await shows(tab, "user", "server: running", "Wrong…");
  await open("retry");
  await ends(tab, "done", "user", "server: running", "Right");
  expect(await tab.page.evaluate(() => heard)).toEqual(["hi"]);
});

test("regenerate replaces the reply, also after a reload", async () => {
  const { id, gate, open } = newChat();
  const tab = await openTab(id);
  await tab.say([activity(["Again", gate("end"), " and again"])]);
  await shows(tab, "user", "Again…");
  await post(`/control/${id}/stop`);
  await ends(tab, "stopped", "user", "Again");
  await open("end");
  await tab.page.evaluate(() => void chat.regenerate());
  await ends(tab, "done", "user", "Again and again");
  await tab.page.reload();
  await tab.page.waitForFunction(() => window.last?.status);
  await ends(tab, "none", "user", "Again and again");
});
