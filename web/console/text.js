// The view that joins tokens into running text. Each attempt of a producer has one passage for each topic, so parallel agents do not mix.
import { $, element } from "./dom.js";
import { clipped, isEncoded, producerOf, valueOf } from "./value.js";
import { explain, isNotice } from "./words.js";

// A token that is an object has its text in one of these.
const textFields = ["text", "delta", "content", "token"];

export class TextView {
  pageSize = 1000;
  capacity = 5000;
  #passages = new Map();

  // add gives each record a node, before or after those that are there.
  add(records, atStart) {
    const end = atStart ? "prepend" : "append";
    for (const record of records) {
      record.passage = this.#passageOf(record);
      record.node = piece(record, record.passage.decoder);
    }
    for (const { node, passage } of atStart ? records.toReversed() : records) {
      passage.body[end](node);
      if (atStart || !passage.node.isConnected) $("#text")[end](passage.node);
    }
  }

  remove({ node, passage }) {
    node.remove();
    if (passage.body.firstChild) return;
    passage.node.remove();
    this.#passages.delete(passage.key);
  }

  clear() {
    this.#passages.clear();
    $("#text").replaceChildren();
  }

  #passageOf(record) {
    const key = isNotice(record) ? record.cursor : JSON.stringify([record.producer, record.attempt, record.topic]);
    if (!this.#passages.has(key)) {
      const body = element("p"), heading = element("h3", {}, record.topic && element("b", {}, record.topic), ...producerOf(record));
      const node = element("section", { className: isNotice(record) ? "notice" : "" }, heading, body);
      this.#passages.set(key, { key, node, body, decoder: new TextDecoder() });
    }
    return this.#passages.get(key);
  }
}

function piece(record, decoder) {
  const made = (className, content) => element("span", { className, title: `Offset ${record.offset}` }, ...content);
  if (record.kind !== "data") return made("line remark", [explain(record)]);
  const text = isEncoded(record) ? undefined : textOf(record, decoder);
  return text === undefined ? made("line", valueOf(record)) : made("", clipped(text));
}

function textOf(record, decoder) {
  if (record.json) {
    const value = JSON.parse(record.json);
    return [value, ...textFields.map((field) => value?.[field])].find((text) => typeof text === "string");
  }
  if (!record.base64) return record.text ?? "";
  // A writer of bytes may cut its text inside a character.
  return decoder.decode(Uint8Array.from(atob(record.base64), (byte) => byte.charCodeAt(0)), { stream: true });
}
