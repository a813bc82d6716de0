// The view that has a row for each record.
import { $, element } from "./dom.js";
import { producerOf, valueOf } from "./value.js";
import { explain, instant, isNotice } from "./words.js";

export class TableView {
  pageSize = 200;
  capacity = 1000;

  // add gives each record a node, before or after those that are there.
  add(records, atStart) {
    for (const record of records) record.node = row(record);
    $("#records")[atStart ? "prepend" : "append"](...records.map((record) => record.node));
    $("table").hidden = !$("#records").firstChild;
  }

  remove(record) {
    record.node.remove();
  }

  clear() {
    $("#records").replaceChildren();
    $("table").hidden = true;
  }
}

function row(record) {
  return element(
    "tr",
    { className: isNotice(record) ? "notice" : record.kind },
    element("td", { className: "offset" }, isNotice(record) ? "" : record.offset),
    element("td", { className: "time", title: record.time ?? "" }, record.time && instant(record.time)),
    element("td", { className: "topic" }, record.topic),
    element("td", { className: "producer" }, ...producerOf(record)),
    element("td", { className: "value" }, ...(record.kind === "data" ? valueOf(record) : [explain(record)])),
  );
}
