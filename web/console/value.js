// One record's value and producer, as both views show them.
import { go } from "./address.js";
import { element } from "./dom.js";
import { count, producerName } from "./words.js";

const shownChars = 4000;
// A codec gives its output another encoding.
const plainEncodings = /^(json\/(plain|protobuf)|binary\/(plain|null|protobuf))?$/;

export const bodyOf = (record) => record.json ?? record.text ?? record.base64 ?? "";

export const isEncoded = (record) => record.undecoded || (!record.json && !plainEncodings.test(record.encoding ?? ""));

// clipped returns the start of a long text, and a button for the rest.
export function clipped(text) {
  if (text.length <= shownChars) return [text];
  const start = text.slice(0, shownChars).replace(/[\ud800-\udbff]$/, ""), shown = new Text();
  const button = element("button", { className: "inline" });
  function expand(isWhole) {
    shown.data = isWhole ? text : start;
    button.ariaExpanded = isWhole;
    button.textContent = isWhole ? "Show less" : `Show ${count(text.length - start.length, "more character")}`;
    button.onclick = () => expand(!isWhole);
  }
  expand(false);
  return [shown, button];
}

export function valueOf(record) {
  if (isEncoded(record)) return [element("span", { className: "remark" }, ...howToDecode(record))];
  if (!record.base64) return clipped(bodyOf(record));
  return [element("span", { className: "remark" }, `${record.encoding ?? "binary"}, in base64: `), ...clipped(record.base64)];
}

function howToDecode(record) {
  const what = record.encoding ?? "binary";
  if (!record.undecoded) {
    return [`Encoded as ${what}. To see it, run streambed serve with --codec-endpoint, or serve the console from a provider whose client has the codec.`];
  }
  const retry = element("button", { className: "inline", onclick: () => go({ at: record.offset }) }, "Try again");
  return [`The codec did not decode this value (${what}). The server's log says why.`, retry];
}

// producerOf names a record's producer, its attempt if that is a retry, and its workflow if that is a sub-agent.
export function producerOf(record) {
  return [
    record.workflow ? element("span", { className: "badge agent", title: `The sub-agent ${record.workflow}` }, record.workflow) : null,
    element("span", { title: record.producer }, producerName(record)),
    record.producer && record.attempt > 1 ? element("span", { className: "badge" }, `attempt ${record.attempt}`) : null,
  ];
}
