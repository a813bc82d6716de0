import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { eventually } from "./eventually.js";

export const base = process.env.STREAMBED_URL;
export const post = (path) => fetch(`${base}${path}`, { method: "POST" });

// These make the scripts that chatworkflow_test.go runs. In an attempt, a function is a step, and anything else is sent.
export const activity = (...attempts) => ({ attempts: attempts.map((steps) => steps.map((step) => (typeof step === "function" ? step() : { send: step }))) });
export const publish = (...parts) => ({ publish: parts });
export const fail = () => ({ fail: true });
export const awaitClient = [];
export const call = (id, more) => ({ toolCall: { id, name: "look", input: { for: id }, ...more } });
export const result = (callId, output) => ({ toolResult: { callId, output } });

export function newChat(prefix = "") {
  const id = prefix + randomUUID();
  return { id, gate: (name) => () => ({ await: `${id}/${name}` }), open: (name) => post(`/gate/${id}/${name}`) };
}

export const shows = (tab, ...lines) => eventually(tab.shown).toEqual(lines);

export async function ends(tab, ending, ...lines) {
  await eventually(async () => [await tab.ending(), await tab.shown()]).toEqual([ending, lines]);
}

// scenarios registers the tests that both clients pass. openTab(id) gives a client that has loaded a chat and resumed it, with these:
//
//   say(...stages), approve({callId: approved}), giveResult(callId, output), hangUp()
//   shown()    the conversation as lines. Text that is still coming ends with "…".
//   ending()   undefined during a reply, and then "done", "stopped", "none" if nothing was under way, or an error's message
//   received() the events of the last response
export function scenarios(openTab) {
  test("two turns", async () => {
    const { id } = newChat();
    const tab = await openTab(id);
    await ends(tab, "none");
    await tab.say([activity([{ reasoning: "Hm" }, { reasoning: "m." }, "Hel", "lo\r\n\ndata: <b>🐻"])]);
    const first = ["user", "thinking: Hmm.", "Hello\r\n\ndata: <b>🐻"];
    await ends(tab, "done", ...first);
    await tab.say([publish("A ", "card", { data: { name: "card", id: "c", value: { n: 1 } } }, { data: { name: "card", id: "c", value: { n: 2 } } })]);
    await ends(tab, "done", ...first, "user", "A card", `card: {"n":2}`);
    await ends(await openTab(id), "none", ...first, "user", "A card", `card: {"n":2}`);
  });

  test("a tool call with approval, through a reload and a retry", async () => {
    const { id, gate, open } = newChat();
    let tab = await openTab(id);
    await tab.say(
      [activity(["May I?"])],
      [publish(call("free"), result("free", "found"), call("a"), call("b"), { approvalRequest: { callId: "a" } }, { approvalRequest: { callId: "b" } })],
      awaitClient,
      [activity(["Wrong", gate("retry"), fail], ["Than", gate("end"), "ks"])],
    );
    const asked = ["user", "May I?", "free: found", "a: asking", "b: asking"];
    await ends(tab, "done", ...asked);
    tab = await openTab(id);
    await ends(tab, "none", ...asked);

    await tab.approve({ a: true, b: false });
    const answered = ["user", "May I?", "free: found", "a: approved", "b: denied"];
    await shows(tab, ...answered, "Wrong…");
    const other = await openTab(id);
    await shows(other, ...answered, "Wrong…");
    await open("retry");
    for (const each of [tab, other]) await shows(each, ...answered, "Than…");
    await open("end");
    for (const each of [tab, other]) await ends(each, "done", ...answered, "Thanks");
    await ends(await openTab(id), "none", ...answered, "Thanks");
  });

  test("a tool of the client's own", async () => {
    const { id } = newChat();
    const tab = await openTab(id);
    await tab.say([publish(call("server"), result("server", "found"), call("mine", { client: true }))], awaitClient);
    await ends(tab, "done", "user", "server: found", "mine: running");
    await tab.giveResult("mine", "Oslo");
    await ends(tab, "done", "user", "server: found", "mine: Oslo", "mine gave Oslo");
    await ends(await openTab(id), "none", "user", "server: found", "mine: Oslo", "mine gave Oslo");
  });

  test("a retry is shown once, and a parallel tool's output stands", async () => {
    const { id, gate, open } = newChat();
    const tab = await openTab(id);
    await tab.say([publish("Earlier", { data: { name: "kept", value: { n: 1 } } })]);
    const earlier = ["user", "Earlier", `kept: {"n":1}`];
    await ends(tab, "done", ...earlier);
    await tab.say(
      [publish(call("weather"))],
      [
        activity([{ reasoning: "Oops" }, { data: { name: "draft", value: {} } }, call("lost"), "Wrong", gate("retry"), fail], ["Right", gate("end")]),
        activity([gate("tool"), result("weather", "sunny"), "Par", gate("end"), "allel"]),
      ],
    );
    await shows(tab, ...earlier, "user", "weather: running", "thinking: Oops", "draft: {}", "lost: running", "Wrong…");
    await open("tool");
    await shows(tab, ...earlier, "user", "weather: sunny", "thinking: Oops", "draft: {}", "lost: running", "Wrong…", "Par…");
    await open("retry");
    await shows(tab, ...earlier, "user", "weather: sunny", "Par…", "Right…");
    await open("end");
    await ends(tab, "done", ...earlier, "user", "weather: sunny", "Parallel", "Right");
  });

  test("stop ends the reply in every tab, and the next turn is clean", async () => {
    const { id, gate, open } = newChat();
    const tab = await openTab(id);
    await tab.say([publish(call("slow"))], [activity(["Once upon", gate("late"), " a time"])]);
    await shows(tab, "user", "slow: running", "Once upon…");
    const other = await openTab(id);
    await shows(other, "user", "slow: running", "Once upon…");
    await post(`/control/${id}/stop`);
    const stopped = ["user", "slow: The reply was stopped.", "Once upon"];
    for (const each of [tab, other]) await ends(each, "stopped", ...stopped);
    await open("late");
    await tab.say([activity(["Next"])]);
    await ends(tab, "done", ...stopped, "user", "Next");
    await ends(await openTab(id), "none", ...stopped, "user", "Next");
  });

  test("a reload half way gets what stands, merged, from another replica", async () => {
    const { id, gate, open } = newChat();
    const words = Array.from({ length: 200 }, (_, i) => `w${i} `);
    const tab = await openTab(id);
    await tab.say([activity(["discarded", fail], [...words, gate("end"), "end"])]);
    await shows(tab, "user", `${words.join("")}…`);
    await tab.hangUp();
    const reloaded = await openTab(id);
    await shows(reloaded, "user", `${words.join("")}…`);
    await open("end");
    await ends(reloaded, "done", "user", `${words.join("")}end`);
    const received = await reloaded.received();
    expect(received.length).toBeLessThan(10);
    expect(JSON.stringify(received)).not.toMatch(/[^\\]"discarded/);
  });

  test("two tabs outlast a killed worker", async () => {
    const { id, gate } = newChat();
    const tab = await openTab(id);
    await tab.say([activity(["Doomed", gate("death")], ["Sur", "vived"])]);
    await shows(tab, "user", "Doomed…");
    const other = await openTab(id);
    await shows(other, "user", "Doomed…");
    await post("/kill-worker");
    for (const each of [tab, other]) await ends(each, "done", "user", "Survived");
  });

  test("a failed activity fails the reply, unless the workflow goes on", async () => {
    const tab = await openTab(newChat().id);
    await tab.say([{ ...activity(["Half", fail]), optional: true }], [activity(["Fallback"])]);
    await ends(tab, "done", "user", "Half", "Fallback");
    await tab.say([activity(["Half", fail])]);
    await ends(tab, "The reply failed.", "user", "Half", "Fallback", "user", "Half");
    expect(JSON.stringify(await tab.received())).not.toContain("hunter2");
  });

  test("a sub-agent's Finish ends only its own text", async () => {
    const { id, gate, open } = newChat();
    const tab = await openTab(id);
    await tab.say([{ subAgent: [[publish("The child")]] }], [activity(["The parent", gate("end")])]);
    await shows(tab, "user", "The child", "The parent…");
    await open("end");
    await ends(tab, "done", "user", "The child", "The parent");
  });

  test("sub-agents' activities write to the reply, with a retry and a stop", async () => {
    const { id, gate, open } = newChat();
    const tab = await openTab(id);
    await tab.say([
      { subAgent: [[activity(["Wrong", gate("retry"), fail], ["Right"])]] },
      { subAgent: [[{ subAgent: [[activity([gate("second"), "Grand", gate("more"), "child", gate("never")])]] }]] },
    ]);
    await shows(tab, "user", "Wrong…");
    await open("second");
    await shows(tab, "user", "Wrong…", "Grand…");
    await open("retry");
    await shows(tab, "user", "Grand…", "Right");
    await open("more");
    await shows(tab, "user", "Grandchild…", "Right");
    await post(`/control/${id}/stop`);
    await ends(tab, "stopped", "user", "Grandchild", "Right");
    await ends(await openTab(id), "none", "user", "Grandchild", "Right");
  });

  test("a conversation that follows reuse outlives its workflow", async () => {
    const { id, gate, open } = newChat("outliving-");
    const tab = await openTab(id);
    await tab.say([publish(call("cut"))], [activity(["First", gate("never")])]);
    await shows(tab, "user", "cut: running", "First…");
    await post(`/control/${id}/terminate`);
    const first = ["user", "cut: The reply failed.", "First"];
    await ends(tab, "The reply failed.", ...first);
    await tab.say([activity(["Sec", gate("end"), "ond"])]);
    await shows(tab, ...first, "user", "Sec…");
    const reloaded = await openTab(id);
    await shows(reloaded, ...first, "user", "Sec…");
    await open("end");
    for (const each of [tab, reloaded]) await ends(each, "done", ...first, "user", "Second");
  });

  test.each([
    ["terminate", "The reply failed."],
    ["fail", "The reply failed."],
    ["continue-as-new", "The reply failed."],
    ["cancel", "stopped"],
  ])("the reply ends if its workflow is made to %s", async (action, ending) => {
    const { id, gate } = newChat();
    const tab = await openTab(id);
    await tab.say([activity(["Cut", gate("never")])]);
    await shows(tab, "user", "Cut…");
    await post(`/control/${id}/${action}`);
    await ends(tab, ending, "user", "Cut");
    await ends(await openTab(id), "none", "user", "Cut");
  });
}
