// The run of records that the page holds. It is bounded: growing at one end shrinks it at the other.
import { bodyOf } from "./value.js";
import { isNotice } from "./words.js";

const maxChars = 8_000_000;
// So many records stay whatever their size, which is more than a screenful of large ones.
const leastRecords = 16;
const rememberedNotices = 100;

export class Excerpt {
  records = [];
  // from is the offset at which it begins, before any notices there.
  from;
  // next has the parameters that read on from its end. It is replaced whenever that end moves.
  next;
  // atEnd says that nothing followed when it was last read.
  atEnd = false;

  #view;
  #chars = 0;
  // A page that was on its way does not know of these.
  #notices = [];

  constructor(view, offset) {
    this.#view = view;
    this.from = offset;
    this.next = { from: offset };
  }

  prepend(page) {
    this.#add(page.records, true);
    this.from = Math.min(this.from, page.from);
    this.#dropNewest();
  }

  // append makes room by dropping the oldest records or, if the reader is among those, the new ones.
  append(page, keepsOldest) {
    this.#add(page.records, false);
    this.applyNotices(page.records);
    this.next = { after: page.next };
    this.atEnd = !page.more;
    if (keepsOldest) this.#dropNewest();
    else this.#dropOldest();
  }

  applyNotices(records) {
    const notices = records.filter((record) => record.kind === "superseded");
    this.#notices = [...this.#notices, ...notices].slice(-rememberedNotices);
    strikeOut(this.records, notices);
  }

  #add(records, atStart) {
    this.#view.add(records, atStart);
    strikeOut(records, this.#notices);
    this.records = atStart ? [...records, ...this.records] : [...this.records, ...records];
    for (const record of records) this.#chars += bodyOf(record).length;
  }

  #isTooLarge() {
    return this.records.length > this.#view.capacity || (this.#chars > maxChars && this.records.length > leastRecords);
  }

  #drop(record) {
    this.#chars -= bodyOf(record).length;
    this.#view.remove(record);
  }

  #dropOldest() {
    while (this.#isTooLarge()) {
      // An offset's notices and its record go together, since a page cannot end between them.
      const { offset } = this.records[0];
      while (this.records[0]?.offset === offset) this.#drop(this.records.shift());
      this.from = offset + 1;
    }
  }

  #dropNewest() {
    while (this.#isTooLarge()) {
      this.#drop(this.records.pop());
      this.next = { after: this.records.at(-1).cursor };
      this.atEnd = false;
    }
  }
}

function strikeOut(records, notices) {
  for (const record of records) {
    const takesBack = (notice) => notice.producer === record.producer && notice.from <= record.offset && record.offset < notice.offset;
    if (record.superseded || (!isNotice(record) && notices.some(takesBack))) record.node.classList.add("superseded");
  }
}
