// Whatever comes from a stream is shown with textContent alone. The page's policy refuses any other way.
const maxRows = 1000, firstRows = 200, maxChars = 4000;
const $ = (selector) => document.querySelector(selector);

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// get sends the token in a header. It is kept for this tab alone, and is never in a URL.
async function get(url, signal) {
  const token = sessionStorage.getItem("streambed-token");
  const response = await fetch(url, { signal, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.ok) return response;
  if (response.status === 401) {
    $("#login").hidden = false;
    $("#login label").textContent = token ? "That token was refused. Try another." : "This server needs a token.";
  }
  const problem = await response.json().catch(() => ({ message: response.statusText }));
  throw Object.assign(new Error(problem.message), problem, { status: response.status });
}

const kinds = { workflow: "workflow", "workflow-activity": "activity of a workflow", activity: "activity" };
let listing = new AbortController();

async function list(after) {
  listing.abort();
  const { signal } = (listing = new AbortController());
  const query = new URLSearchParams(new FormData($("#filter")));
  if (after) query.set("after", after);
  try {
    const { streams, next } = await (await get(`v1/streams?${query}`, signal)).json();
    if (!after) $("#streams").replaceChildren();
    $("#streams").append(...streams.map(item));
    $("#note").textContent = $("#streams li") ? "" : "There are no streams here.";
    Object.assign($("#more"), { hidden: !next, onclick: () => list(next) });
    markChosen();
  } catch (error) {
    if (!signal.aborted) $("#note").textContent = error.status === 401 ? "" : error.message;
  }
}

function item({ name, url, contentType, base, end, closed }) {
  const title = name.activity ? `${name.id} / ${name.activity}` : name.id;
  const link = element("a");
  if (url) link.href = `#${url}`;
  link.title = title;
  link.append(
    element("b", title),
    element("small", closed ?? "open", closed ? "" : "open"),
    element("small", [kinds[name.owner] ?? "standalone", name.namespace, contentType].filter(Boolean).join(" · ")),
    element("small", `${(end - base).toLocaleString()} ${end - base === 1 ? "record" : "records"}`),
  );
  const li = element("li");
  li.append(link);
  return li;
}

function markChosen() {
  for (const link of document.querySelectorAll("#streams a[href]")) link.ariaCurrent = link.hash === location.hash ? "page" : null;
}

function say(text, className = "") {
  Object.assign($("#state"), { textContent: text, className });
}

let tailing = new AbortController();

// tail follows the stream that the fragment names, by long polls: an EventSource could not send the token.
async function tail() {
  tailing.abort();
  const { signal } = (tailing = new AbortController());
  const root = new URL("v1/", location.href), url = URL.parse(location.hash.slice(1), location.href);
  // Anyone can write a link, and the token must go to this handler alone.
  const [, kind, id] = (url?.href.startsWith(root) && url.pathname.slice(root.pathname.length).match(/^(stream|workflow|activity)\/(.+)/)) || [];
  $("header").hidden = $("table").hidden = !id;
  $("#hint").hidden = Boolean(id);
  $("#records").replaceChildren();
  markChosen();
  if (!id) return;
  $("#title").textContent = decodeURIComponent(id);
  $("#about").textContent = [kind === "stream" ? "standalone" : kind, ...[...url.searchParams].map((pair) => pair.join(" "))].join(" · ");
  say("Loading");

  const query = url.searchParams;
  for (const [key, value] of Object.entries({ view: "records", offset: "now", last: firstRows })) query.set(key, value);
  if ($("#topic").value) query.set("topic", $("#topic").value);
  while (!signal.aborted) {
    try {
      const response = await get(url, signal);
      if (response.status === 200) show(JSON.parse(await response.text(), keepDigits));
      if (response.headers.has("Stream-Closed")) return say(`Closed: ${response.headers.get("Stream-Outcome")}`);
      say("Live", "live");
      query.set("offset", response.headers.get("Stream-Next-Offset"));
      query.set("live", "long-poll");
    } catch (error) {
      if (signal.aborted) return;
      if (error.baseOffset) {
        show([{ kind: "gap", offset: error.base }]);
        query.set("offset", error.baseOffset);
        continue;
      }
      if (error.status < 500) return say(error.message, "trouble");
      say("Reconnecting", "trouble");
      // A read that does not wait shows at once that the server is back.
      query.delete("live");
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

// keepDigits stops a number that is too long for JavaScript from being shown as another.
function keepDigits(_, value, context) {
  return typeof value === "number" && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
}

function describe(record) {
  switch (record.kind) {
    case "finish":
      return "The producer has finished this topic.";
    case "gap":
      if (record.from === record.offset) return "The earlier records were lost with their store.";
      return `The records before offset ${record.offset} were truncated.`;
    case "aborted":
      return `This producer did not succeed (${record.outcome}) and writes no more.`;
    case "superseded":
      return `${record.producer ? `Attempt ${record.attempt} replaces this producer's` : "A retry or a reset replaces the workflow's own"} records from offset ${record.from} on.`;
  }
  const text = record.text ?? (record.base64 ? `${record.encoding ?? "binary"}, in base64: ${record.base64}` : JSON.stringify(record.value));
  return text.length > maxChars ? `${text.slice(0, maxChars)}… and ${(text.length - maxChars).toLocaleString()} more characters` : text;
}

function show(records) {
  const scroller = $("#scroller"), rows = $("#records");
  const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  for (const record of records.slice(-maxRows)) {
    const isNotice = ["superseded", "aborted", "gap"].includes(record.kind);
    const producer = record.producer && `#${record.attempt} ${record.producer}`;
    const time = record.time && new Date(record.time).toLocaleTimeString("en-GB", { timeStyle: "medium" });
    const row = Object.assign(element("tr", "", isNotice ? "notice" : record.kind), { producer: record.producer, offset: record.offset });
    row.append(...[isNotice ? "" : record.offset, time, record.topic, producer, describe(record)].map((text) => element("td", text)));
    row.cells[1].title = record.time ?? "";
    row.cells[3].title = record.producer ? `Attempt ${record.attempt} of ${record.producer}` : "";
    if (record.kind === "superseded") {
      for (const old of rows.querySelectorAll(".data")) {
        if (old.producer === record.producer && old.offset >= record.from) old.classList.add("replaced");
      }
    }
    rows.append(row);
  }
  while (rows.children.length > maxRows) rows.firstChild.remove();
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

function onSubmit(selector, handle) {
  $(selector).addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

onSubmit("#login", () => {
  sessionStorage.setItem("streambed-token", $("#token").value.trim());
  $("#token").value = "";
  $("#login").hidden = true;
  list();
  tail();
});
onSubmit("#filter", () => list());
onSubmit("#narrow", tail);
$("#filter").addEventListener("input", () => {
  const { kind, prefix, namespace } = $("#filter").elements;
  prefix.disabled = !kind.value;
  namespace.disabled = !(kind.value in kinds);
  list();
});
addEventListener("hashchange", () => {
  $("#topic").value = "";
  tail();
});
list();
tail();
