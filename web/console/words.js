// How streams, producers, times and notices are put into words.

export const number = (n) => n.toLocaleString("en-US");
export const count = (n, thing) => `${number(n)} ${thing}${n === 1 ? "" : "s"}`;

// Swedish writes the year first.
const clock = new Intl.DateTimeFormat("sv-SE", {
  year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3, timeZoneName: "short",
});
export const instant = (time) => clock.format(new Date(time)).replace(",", ".");
export const moment = (time) => instant(time).replace(/\.\d+/, "");

function inUnits(amount, units) {
  const [unit, size] = Object.entries(units).findLast(([, size]) => size <= amount) ?? Object.entries(units)[0];
  return new Intl.NumberFormat("en-US", { style: "unit", unit, unitDisplay: "long", maximumFractionDigits: 1 }).format(amount / size);
}
export const size = (bytes) => inUnits(bytes, { byte: 1, kilobyte: 1e3, megabyte: 1e6, gigabyte: 1e9 });
export const duration = (nanos) => inUnits(nanos / 1e9, { second: 1, minute: 60, hour: 3600, day: 86_400 });

const kinds = { workflow: "workflow", "workflow-activity": "activity of a workflow", activity: "standalone activity" };

export const titleOf = (name) => (name.activity ? `${name.id} / ${name.activity}` : name.id);
export const kindOf = (name) => [kinds[name.owner] ?? "standalone", name.namespace].filter(Boolean).join(" · ");

// toneOf returns the class that colours an outcome.
export const toneOf = (outcome) => (["failed", "terminated", "timed-out"].includes(outcome) ? "bad" : "");

// producerName shortens the ids that the provider makes, which begin with a run id. The workflow of a sub-agent is shown beside it.
export function producerName({ producer, workflow }) {
  const own = workflow ? producer.slice(0, producer.indexOf(";workflow=")) : producer;
  if (/^[\da-f-]{36}\/tasks$/.test(own)) return "workflow code";
  const [, activity, suffix] = own.match(/^[\da-f-]{36}\/(.+)\/(\w+)$/s) ?? [];
  if (activity === undefined) return own;
  return `${suffix === "local" ? "local activity" : "activity"} ${activity}`;
}

export const isNotice = (record) => record.kind !== "data" && record.kind !== "finish";

const endings = { failed: "failed", canceled: "was canceled", terminated: "was terminated", "timed-out": "timed out" };

// explain returns what a record means that carries no value.
export function explain(record) {
  switch (record.kind) {
    case "finish":
      return "The producer has finished this topic.";
    case "gap":
      if (record.from === record.offset) return "Earlier records were lost with their store.";
      return `The records from offset ${number(record.from)} to ${number(record.offset - 1)} were truncated.`;
    case "aborted":
      return `This producer ${endings[record.outcome] ?? "ended"}, and writes no more. Its records stay.`;
    case "superseded":
      return `A retry or a reset supersedes ${record.producer ? "this producer's" : "the workflow's own"} records from offset ${number(record.from)} on.`;
  }
  return record.kind;
}
