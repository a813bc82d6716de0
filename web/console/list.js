// The list of streams, and its search. It holds one page, and keeps that up to date.
import { addressOf, currentAddress, href } from "./address.js";
import { get, inBackground, pause, repeat } from "./api.js";
import { $, element, fill, linksAsOneStop, onSubmit } from "./dom.js";
import { count, kindOf, moment, titleOf, toneOf } from "./words.js";

const pageSize = 100, requestsForAPage = 4, reorderMillis = 5000;
const list = $("#streams"), settleTabStop = linksAsOneStop(list);
// links has the page's, by their streams' ids.
let links = new Map();
// trail has where each page starts, up to the one that is shown. Following is where the next would.
let trail, following, job;

// A search first gives the ids that start with the text, which the store finds at once. It then looks through all names for the text.
async function fetchPage(start, signal) {
  const text = $("#search").value.trim(), filter = { kind: $("#kind").value, namespace: $("#namespace").value.trim() };
  const streams = [], onOverdue = () => note("trouble", "The server is not answering, so this list may be out of date.");
  let place = start;
  for (let i = 0; place && i < requestsForAPage && streams.length < pageSize; i++) {
    const page = await get("streams", { ...filter, [place.by]: text, after: place.after }, signal, onOverdue);
    streams.push(...page.streams.filter((stream) => place.by === "prefix" || !stream.name.id.startsWith(text)));
    if (page.next) place = { by: place.by, after: page.next };
    else place = text && place.by === "prefix" ? { by: "contains" } : undefined;
  }
  return { streams, next: place, isFiltered: Boolean(text || filter.kind || filter.namespace) };
}

function note(className, ...content) {
  $("#note").className = className;
  fill($("#note"), ...content);
}

function showPage({ streams, next, isFiltered }) {
  const before = [...links.keys()].join();
  links = new Map(streams.map(({ id }) => [id, links.get(id) ?? element("a")]));
  if ([...links.keys()].join() !== before) {
    const focused = document.activeElement;
    list.replaceChildren(...[...links.values()].map((link) => element("li", {}, link)));
    focused.focus({ preventScroll: true });
  }
  streams.forEach(updateListed);
  markChosen();
  following = next;
  $("#next").hidden = !next;
  $("#next").textContent = streams.length < pageSize ? "Search further" : "Next";
  $("#previous").hidden = trail.length === 1;
  if (streams.length > 0) note("");
  else if (next) note("", "Nothing matches so far, and there are more streams to search.");
  else if (trail.length > 1) note("", "There are no more streams.");
  else if (isFiltered) note("", "No stream matches. A workflow has a stream only once something has used it.");
  else note("", "This store has no streams yet. Publish from a workflow, or make one by hand:", element("code", {}, curlToCreate()));
}

function curlToCreate() {
  const token = $("#logout").hidden ? "" : ` -H "Authorization: Bearer $TOKEN"`;
  return `curl -X PUT${token} --json '["hello"]' ${new URL("v1/stream/demo", location.href)}`;
}

// updateListed shows where a stream stands, if it is on the page.
export function updateListed(stream) {
  const link = links.get(stream.id), { name } = stream;
  // An answer can be a little older than the one before it. An end that stays lower is that of a restored store.
  if (!link || (stream.end < link.end && performance.now() - link.updated < reorderMillis)) return;
  Object.assign(link, { href: href(addressOf(stream)), end: stream.end, updated: performance.now() });
  const state = stream.damaged ? "damaged" : (stream.closed ?? "open");
  const tone = { damaged: "bad", open: "good" }[state] ?? toneOf(state);
  fill(
    link,
    element("b", {}, titleOf(name)),
    element("small", { className: `badge ${tone}` }, state),
    element("small", {}, kindOf(name)),
    element("small", { className: "count" }, stream.damaged ? "" : count(stream.end - stream.base, "record")),
    name.run ? element("small", { className: "run" }, `run ${name.run}`) : null,
    name.run && stream.created ? element("small", { className: "run" }, moment(stream.created)) : null,
  );
}

export function markChosen() {
  const chosen = currentAddress().stream;
  for (const [id, link] of links) link.ariaCurrent = id === chosen ? "page" : null;
  settleTabStop();
}

function load(pages, delayMillis = 0) {
  job?.abort();
  trail = pages;
  following = undefined;
  job = inBackground(async (signal) => {
    await pause(delayMillis, signal);
    list.scrollTop = 0;
    await repeat(async () => {
      try {
        showPage(await fetchPage(trail.at(-1), signal));
      } catch (error) {
        signal.throwIfAborted();
        note("trouble", error.message);
      }
    }, signal);
  });
}

export const startList = (delayMillis) => load([{ by: "prefix" }], delayMillis);

export function stopList() {
  job?.abort();
  links.clear();
  list.replaceChildren();
}

onSubmit($("#filter"), startList);
$("#filter").addEventListener("input", () => startList(150));
$("#search").addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  list.querySelector("a")?.focus();
});
$("#next").addEventListener("click", () => following && load([...trail, following]));
$("#previous").addEventListener("click", () => trail.length > 1 && load(trail.slice(0, -1)));
