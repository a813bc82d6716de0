import { randomUUID } from "node:crypto";
import { HttpAgent } from "@ag-ui/client";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { eventually } from "./eventually.js";
import { activity, base, ends, fail, newChat, publish, scenarios, shows } from "./scenarios.js";

// The client warns of whatever it has to strip from an event, or cannot apply.
let warn;
beforeEach(() => void (warn = vi.spyOn(console, "warn").mockClear()));
afterEach(() => expect(warn.mock.calls).toEqual([]));

function linesOf(agent, open) {
  const resultOf = (id) => {
    const content = agent.messages.find((message) => message.toolCallId === id)?.content;
    if (content === undefined) return agent.pendingInterrupts.some((interrupt) => interrupt.toolCallId === id) ? "asking" : "running";
    if (!content.startsWith("{")) return content;
    return JSON.parse(content).denied ? "denied" : JSON.parse(content).error;
  };
  return agent.messages.flatMap((message) => {
    const coming = open.has(message.id) ? "…" : "";
    if (message.role === "user") return ["user"];
    if (message.role === "tool") return [];
    if (message.role === "reasoning") return [`thinking: ${message.content}${coming}`];
    if (message.role === "activity") return [`${message.activityType}: ${JSON.stringify(message.content)}`];
    const text = message.content === undefined && message.toolCalls ? [] : [message.content + coming];
    return [...text, ...(message.toolCalls ?? []).map(({ id }) => `${id}: ${resultOf(id)}`)];
  });
}

// get makes the stock agent's request a GET, if it is to resume.
const get = (url, init) => fetch(url, url.endsWith("/stream") ? { signal: init.signal } : init);

async function openTab(threadId, config = { fetch: get }) {
  const agent = new HttpAgent({ threadId, url: `${base}/agent/${threadId}/stream`, ...config });
  onTestFinished(() => agent.isRunning && agent.abortRun());
  const open = new Set();
  let received, ending;
  agent.subscribe({
    onEvent({ event }) {
      received.push(event);
      if (/_MESSAGE_START$/.test(event.type)) open.add(event.messageId);
      if (/_MESSAGE_END$/.test(event.type)) open.delete(event.messageId);
    },
  });
  function run(parameters) {
    const resumes = agent.url.endsWith("/stream");
    [received, ending] = [[], undefined];
    agent.runAgent(parameters).then(
      () => {
        const last = received.at(-1);
        const idle = resumes && received.every(({ type }) => /^RUN_|_SNAPSHOT$/.test(type));
        ending = last.type === "RUN_ERROR" ? last.message : last.outcome.type === "cancelled" ? "stopped" : idle ? "none" : "done";
      },
      (error) => (ending = `threw ${error}`),
    );
  }
  async function send(message, parameters) {
    await eventually(() => ending).toBeDefined();
    agent.url = `${base}/agent`;
    if (message) agent.addMessage({ id: randomUUID(), ...message });
    run(parameters);
  }
  run();
  return {
    agent,
    say: (...stages) => send({ role: "user", content: JSON.stringify(stages) }),
    approve: (answers) => send(null, { resume: Object.entries(answers).map(([interruptId, approved]) => ({ interruptId, status: "resolved", payload: { approved } })) }),
    giveResult: (toolCallId, content) => send({ role: "tool", toolCallId, content }),
    hangUp: () => agent.abortRun(),
    shown: () => linesOf(agent, open),
    ending: () => ending,
    received: () => received,
  };
}

scenarios(openTab);

test("AG-UI's own events pass through, and a retry takes back its messages, steps and state", async () => {
  const { id, gate, open } = newChat();
  const begin = (value) => [
    { type: "RUN_STARTED", threadId: "ignored", runId: "ignored" },
    { type: "STEP_STARTED", stepName: "answer" },
    { type: "SUBAGENT_STARTED", subagentRunId: "helper", name: "helper" },
    { type: "STATE_DELTA", delta: [{ op: "add", path: "/log/-", value }] },
    { type: "TEXT_MESSAGE_CHUNK", messageId: value, delta: value },
  ];
  const tab = await openTab(id, { initialState: { log: ["initial"] } });
  await tab.say([
    activity(
      [...begin("Wrong"), gate("retry"), fail],
      [...begin("Right"), { type: "TEXT_MESSAGE_CHUNK", delta: "!" }, { type: "SUBAGENT_FINISHED", subagentRunId: "helper" }, { type: "data-not-ours", data: 1 },
        { type: "RUN_FINISHED", threadId: "ignored", runId: "ignored", result: 42 }],
    ),
  ]);
  await shows(tab, "user", "Wrong…");
  expect(tab.agent.state).toEqual({ log: ["initial", "Wrong"] });
  await open("retry");
  await ends(tab, "done", "user", "Right!");
  expect(tab.agent.state).toEqual({ log: ["initial", "Right"] });
  expect(tab.received().at(-1)).toMatchObject({ threadId: id, result: 42 });
});

test("an agent with no options resumes by POST, in the middle of a call's arguments", async () => {
  const { id, gate, open } = newChat();
  const args = (delta) => ({ type: "TOOL_CALL_ARGS", toolCallId: "t", delta });
  const tab = await openTab(id, {});
  await tab.say([activity([{ type: "TOOL_CALL_START", toolCallId: "t", toolCallName: "look" }, args(`{"a"`), gate("end"), args(":1}"), { type: "TOOL_CALL_END", toolCallId: "t" }])]);
  await eventually(() => tab.agent.messages[1]?.toolCalls[0].function.arguments).toBe(`{"a"`);
  const other = await openTab(id, {});
  await shows(other, "user", "t: running");
  await open("end");
  for (const each of [tab, other]) await ends(each, "done", "user", "t: running");
  expect(other.agent.messages[1].toolCalls[0].function.arguments).toBe(`{"a":1}`);
  expect(other.agent.messages).toEqual(tab.agent.messages);
  expect(other.received().at(-1).outcome).toEqual({ type: "success", pendingToolCallIds: ["t"] });
});

test("a retry repeats no custom event", async () => {
  const { id, gate, open } = newChat();
  const tab = await openTab(id);
  await tab.say([publish({ data: { name: "toast", value: "hi", transient: true } })], [activity(["Wrong", gate("retry"), fail], [{ type: "CUSTOM", name: "toast", value: "again" }, "Right"])]);
  await shows(tab, "user", "Wrong…");
  await open("retry");
  await ends(tab, "done", "user", "Right");
  expect(tab.received().filter(({ type }) => type === "CUSTOM").map(({ value }) => value)).toEqual(["hi", "again"]);
});
