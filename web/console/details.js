// What there is to know of a stream besides its records: topics, producers, pins, stages and settings.
import { currentAddress, href } from "./address.js";
import { get, repeat } from "./api.js";
import { $, element, fill, linksAsOneStop } from "./dom.js";
import { producerOf } from "./value.js";
import { count, duration, moment, number, size, toneOf } from "./words.js";

const maxTopics = 1000;
const settleTabStop = linksAsOneStop($("#topics"));
// topics has those that the server found, and those of the records read since.
let topics = new Set(), survey = {};

export function clearDetails() {
  topics = new Set();
  survey = {};
  for (const part of ["#topics", "#known-topics", "#inspection"]) fill($(part));
}

export function noteTopics(found) {
  const before = topics.size;
  for (const topic of found) if (topic && topics.size < maxTopics) topics.add(topic);
  if (topics.size > before) showTopics();
}

export function showTopics() {
  const address = currentAddress(), sorted = [...topics].sort(), focused = $("#topics a:focus")?.textContent;
  const view = address.view === "details" ? undefined : address.view;
  const links = sorted.map((topic) => {
    const isChosen = topic === address.topic;
    return element("a", { href: href({ ...address, view, at: undefined, topic: isChosen ? undefined : topic }), ariaCurrent: isChosen ? "true" : null }, topic);
  });
  const remark = survey.error ?? (survey.partial ? "The stream is too large to list them all. Type any other in the topic box." : links.length === 0 && "None yet.");
  $("#topics").replaceChildren(element("h3", {}, "Topics"), element("div", {}, ...links), element("p", {}, remark));
  $("#known-topics").replaceChildren(...sorted.map((value) => element("option", { value })));
  links.find((link) => link.textContent === focused)?.focus();
  settleTabStop();
}

// keepDetails shows a stream's details until the signal ends it.
export async function keepDetails(parameters, stream, signal) {
  const ask = (path) => get(path, parameters, signal).catch((error) => (signal.throwIfAborted(), { error: error.message }));
  const findTopics = async () => {
    survey = await ask("console/topics");
    noteTopics(survey.topics ?? []);
    showTopics();
  };
  const inspect = async () => {
    const details = await ask("console/details");
    if (details.error) fill($("#inspection"), element("p", { className: "trouble" }, details.error));
    else fill($("#inspection"), ...sections(stream, details));
  };
  await Promise.all([findTopics(), repeat(inspect, signal)]);
}

function sections(stream, details) {
  const { producers = [], pins = [], stages = [] } = details, isOwned = Boolean(stream.name.owner);
  const waiting = details.openWork > 0 ? ` Temporal has yet to decide the outcome of ${number(details.openWork)}.` : "";
  return [
    section("Producers", `Activities, sub-agents and other writers that have an id.${waiting}`, producers.map(producerItem), details.moreProducers),
    (isOwned || stages.length > 0) && section("Unsettled stages", "Workflow Tasks whose records stay hidden until a worker commits or drops them.", stages.map(stageItem)),
    section("Pins", "Records that stay on disk, even if truncated, because a workflow can replay over them.", pins.map(pinItem), details.morePins),
    element("section", {}, element("h3", {}, "Stream"), facts(stream, details)),
  ];
}

function section(title, meaning, items, hasMore) {
  const list = element("ul", {}, ...items.map((item) => element("li", {}, ...item)));
  const heading = element("h3", {}, title, element("span", { className: "badge" }, `${number(items.length)}${hasMore ? "+" : ""}`));
  return element("section", {}, heading, element("p", {}, meaning), list);
}

function producerItem(producer) {
  return [...producerOf(producer), producer.outcome && element("span", { className: `badge ${toneOf(producer.outcome)}` }, producer.outcome)];
}

function stageItem({ run, workflow, started, staged }) {
  return [`Run ${run}${workflow ? ` of ${workflow}` : ""}, from event ${started}. Staged ${moment(staged)}.`];
}

function pinItem({ run, from, to, live, home }) {
  const reader = `Run ${run}${home ? " of another workflow" : ""}`;
  if (live) return [`${reader} is reading, and keeps all from offset ${number(from)}.`];
  return [`${reader} keeps ${to > from ? `offsets ${number(from)} to ${number(to - 1)}` : "no records"}.`];
}

function facts(stream, { newest, closedAt, run, policy, expiry }) {
  const limits = [policy.maxRecords && count(policy.maxRecords, "record"), policy.maxBytes && size(policy.maxBytes), policy.maxAge && duration(policy.maxAge)].filter(Boolean);
  const known = Object.entries({
    Created: stream.created && moment(stream.created),
    "Last record": newest && moment(newest),
    Closed: closedAt && moment(closedAt),
    "Current run": run,
    Keeps: limits.length > 0 ? `the newest ${limits.join(", ")}` : "all records",
    Expires: expiry.idle ? `when idle for ${duration(expiry.idle)}` : expiry.at && moment(expiry.at),
    Content: stream.contentType,
    "Stream id": stream.id,
  }).filter(([, value]) => value);
  return element("dl", {}, ...known.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]));
}
