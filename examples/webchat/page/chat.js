import { useChat } from "@ai-sdk/react";
import { getToolName, isToolUIPart, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import htm from "htm";
import { createElement, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

// html`` is JSX with no build step.
const html = htm.bind(createElement);
const suggestions = ["Tell me a story", "What time is it in Tokyo?", "Email Ada about lunch"];

// The chat's id is in the address, so a reload or another tab has the same chat.
const id = new URLSearchParams(location.search).get("chat") ?? crypto.randomUUID();
history.replaceState(null, "", `?${new URLSearchParams({ chat: id })}`);
const url = `/api/chat/${encodeURIComponent(id)}`;

async function fetchMessages() {
  const response = await fetch(url);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function Chat({ earlier }) {
  const chat = useChat({ id, messages: earlier, sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses });
  const busy = chat.status === "submitted" || chat.status === "streaming";

  // This is useChat's option resume: true, but it also copes with a reply that ends while the page loads.
  useEffect(() => {
    const unlessNewer = (fetched) => chat.setMessages((shown) => (shown.at(-1)?.id === fetched.at(-1)?.id ? fetched : shown));
    chat.resumeStream().then(fetchMessages).then(unlessNewer, console.error);
  }, []);

  // useChat's own stop only hangs up, as a reload does. This ends the reply itself, in every tab.
  const stop = () => fetch(`${url}/stop`, { method: "POST" });
  const send = (text) => chat.sendMessage({ text });

  return html`
    <${Header} />
    <main>
      <div role="log">
        ${chat.messages.length === 0 && html`<${Welcome} />`}
        ${chat.messages.map((message) => {
          const answer = message === chat.messages.at(-1) && !busy ? chat.addToolApprovalResponse : undefined;
          return html`<article key=${message.id} className=${message.role}>
            ${message.parts.map((part, i) => html`<${Part} key=${i} part=${part} answer=${answer} />`)}
          </article>`;
        })}
        ${chat.status === "submitted" && html`<p className="note">Waiting for the model…</p>`}
        ${chat.error && html`<p role="alert">${chat.error.message} <button onClick=${() => chat.regenerate()}>Try again</button></p>`}
      </div>
    </main>
    <${Composer} busy=${busy} send=${send} stop=${stop} />
  `;
}

function Part({ part, answer }) {
  if (part.type === "text") return html`<p className=${`text ${part.state ?? ""}`}>${part.text}</p>`;
  if (part.type === "data-stopped") return html`<p className="note">Stopped</p>`;
  if (isToolUIPart(part)) return html`<${Tool} part=${part} answer=${answer} />`;
  return null;
}

function Tool({ part, answer }) {
  const asking = part.state === "approval-requested";
  const outcomes = { "output-available": part.output, "output-error": part.errorText, "output-denied": "Not allowed", "approval-requested": "Not answered" };
  return html`<section className=${`tool ${part.state}`}>
    <h2>${getToolName(part)}</h2>
    <dl>${Object.entries(part.input ?? {}).map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${String(value)}</dd></div>`)}</dl>
    ${asking && answer
      ? html`<footer>
          <span>${part.approval.requestReason}</span>
          <button onClick=${() => answer({ id: part.approval.id, approved: false })}>Deny</button>
          <button className="primary" onClick=${() => answer({ id: part.approval.id, approved: true })}>Allow</button>
        </footer>`
      : html`<footer>${outcomes[part.state] ?? "Running…"}</footer>`}
  </section>`;
}

function Composer({ busy, send, stop }) {
  const [text, setText] = useState("");
  function submit(event) {
    event.preventDefault();
    if (busy || !text.trim()) return;
    send(text);
    setText("");
  }
  return html`<form onSubmit=${submit}>
    <nav>${suggestions.map((text) => html`<button key=${text} type="button" disabled=${busy} onClick=${() => send(text)}>${text}</button>`)}</nav>
    <input aria-label="Message" placeholder="Say something" autoFocus value=${text} onChange=${(event) => setText(event.target.value)} />
    ${busy ? html`<button key="stop" type="button" className="primary" onClick=${stop}>Stop</button>` : html`<button key="send" className="primary">Send</button>`}
  </form>`;
}

function Header() {
  const [killed, setKilled] = useState(false);
  async function kill() {
    await fetch("/api/kill-worker", { method: "POST" });
    setKilled(true);
    setTimeout(() => setKilled(false), 5000);
  }
  return html`<header>
    <h1>Streambed chat</h1>
    <span role="status">${killed && "Killed. A new worker is taking over."}</span>
    <a href="/">New chat</a>
    <button className="danger" onClick=${kill}>Kill the worker</button>
  </header>`;
}

function Welcome() {
  return html`<div className="welcome">
    <h2>Try to lose a reply</h2>
    <p>Ask for a story. While it comes, reload the page, open it in another tab, or kill the worker.</p>
  </div>`;
}

const root = createRoot(document.querySelector("#app"));
fetchMessages().then(
  (earlier) => root.render(html`<${Chat} earlier=${earlier} />`),
  (error) => root.render(html`<p className="loading">${error.message}</p>`),
);
