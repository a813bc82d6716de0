// Reading one stream from one place: paging both ways, and following what is written.
import { remember } from "./address.js";
import { get, inBackground, pause } from "./api.js";
import { $, fill } from "./dom.js";
import { Excerpt } from "./excerpt.js";
import { firstVisible, isAtBottom, keepingPlace, scrollTo, scrollToBottom, scrollToNode, takeScroll } from "./scroller.js";
import { TableView } from "./table.js";
import { TextView } from "./text.js";
import { count, isNotice, number } from "./words.js";

// These are the pauses between polls. They bound what a busy stream costs the page and the server.
const followingMillis = 100, watchingMillis = 400, closedMillis = 2000;

export class Reading {
  #subject;
  #place;
  #signal;
  #view;
  #excerpt;
  #stream;
  // following says that the reader is at the end, and moves with it.
  #following = false;
  // noticed is the cursor up to which the excerpt has had every notice.
  #noticed;
  #paging = false;
  #remembering;

  // The subject has the stream's parameters, and is told of each page and each failure. See stream.js.
  constructor(subject, place, signal) {
    this.#subject = subject;
    this.#place = place;
    this.#signal = signal;
    this.#view = place.view === "text" ? new TextView() : new TableView();
  }

  // run shows the place, and keeps up with the stream until the signal ends it.
  async run(stream) {
    const signal = this.#signal;
    this.#stream = stream;
    signal.addEventListener("abort", () => this.#clear());
    this.#following = this.#place.at === undefined;
    await (this.#following ? this.#openAtEnd() : this.#openAt(this.#place.at));
    this.#listen();
    for (;;) {
      const takesRecords = this.#following || this.#excerpt.atEnd;
      await (takesRecords ? this.#follow() : this.#watch());
      const isOver = this.#stream.closed && (this.#excerpt.atEnd || !this.#following);
      await pause(isOver ? closedMillis : takesRecords ? followingMillis : watchingMillis, signal);
    }
  }

  #listen() {
    const on = (target, event, handle) => target.addEventListener(event, handle, { signal: this.#signal });
    on($("#earlier"), "click", () => this.#page(() => this.#readEarlier()));
    on($("#later"), "click", () => this.#page(() => this.#readLater()));
    on($("#scroller"), "scroll", () => this.#noteScroll());
    // Whoever has expanded a value or asked for earlier records wants to read them.
    on($("#scroller"), "click", ({ target }) => target.matches("button") && (this.#following = false));
    on(window, "resize", () => this.#following && scrollToBottom());
  }

  async #read(parameters) {
    const { topic } = this.#place, subject = this.#subject;
    const query = { ...subject.parameters, topic, limit: this.#view.pageSize, ...parameters };
    const page = await subject.persist(() => get("console/records", query, this.#signal, subject.onOverdue), this.#signal);
    // Two requests can be answered out of order.
    if (page.stream.end >= this.#stream.end) this.#stream = page.stream;
    subject.onPage(this.#stream, page.records);
    return page;
  }

  // begin replaces the excerpt with an empty one, for a page that has been read at an offset.
  #begin(offset, page) {
    this.#view.clear();
    scrollTo(0);
    this.#excerpt = new Excerpt(this.#view, offset);
    this.#noticed = page.stream.latest;
  }

  async #openAt(offset) {
    const page = await this.#read({ from: offset });
    this.#begin(offset, page);
    this.#excerpt.append(page, true);
    while (this.#isBlank() && !this.#excerpt.atEnd) await this.#readLater();
    while (this.#isBlank() && this.#hasEarlier()) await this.#readEarlier();
    this.#describe();
    const target = offset > this.#stream.base && this.#excerpt.records.find((record) => record.offset >= offset);
    if (!target) return;
    target.node.classList.add("target");
    scrollToNode(target.node);
  }

  async #openAtEnd() {
    const before = this.#stream.end, page = await this.#read({ before });
    // The reader may have scrolled up meanwhile.
    if (this.#excerpt) this.#noteScroll();
    if (!this.#following) return;
    this.#begin(before, page);
    this.#change(() => this.#excerpt.prepend(page));
    await this.#readLater();
    while (this.#isBlank() && this.#hasEarlier()) await this.#readEarlier();
  }

  // isBlank is true while a rare topic has yet to show a record. The server looks only so far for one request.
  #isBlank() {
    return this.#excerpt.records.length < this.#view.pageSize && this.#excerpt.records.every(isNotice);
  }

  #hasEarlier() {
    return this.#excerpt.from > this.#stream.base;
  }

  // page runs one of the reader's requests at a time.
  #page(read) {
    if (this.#paging) return;
    this.#paging = true;
    inBackground(() => read().finally(() => (this.#paging = false)), this.#signal);
  }

  async #readEarlier() {
    for (let found = false; !found && this.#hasEarlier(); ) {
      const excerpt = this.#excerpt, before = excerpt.from, page = await this.#read({ before });
      if (excerpt !== this.#excerpt || before !== excerpt.from) return;
      this.#change(() => excerpt.prepend(page));
      found = page.records.length > 0;
    }
  }

  async #readLater() {
    for (let found = false; !found && !this.#excerpt.atEnd; ) {
      const { next } = this.#excerpt, page = await this.#read(next);
      if (next !== this.#excerpt.next) return;
      this.#change(() => this.#excerpt.append(page, false));
      found = page.records.length > 0;
    }
  }

  // follow waits for records after the excerpt's last.
  async #follow() {
    const { next } = this.#excerpt, page = await this.#read({ ...next, live: "long-poll" });
    if (next !== this.#excerpt.next) return;
    this.#noteScroll();
    this.#noticed = page.next;
    const behind = page.stream.end - (page.records.at(-1)?.offset ?? page.stream.end);
    // A follower that would only drop the records in between goes straight to the end. Paging back still reaches them.
    if (this.#following && page.more && behind > this.#view.capacity) return this.#openAtEnd();
    this.#change(() => this.#excerpt.append(page, !this.#following));
  }

  // watch waits for notices, since one far ahead may supersede the records in view.
  async #watch() {
    const page = await this.#read({ after: this.#noticed, notices: "only", live: "long-poll" });
    this.#noticed = page.next;
    this.#excerpt.applyNotices(page.records);
    this.#describe();
  }

  #change(change) {
    // The browser tells of a scroll only at its next frame.
    this.#noteScroll();
    keepingPlace(this.#following ? [] : this.#excerpt.records, () => {
      change();
      this.#describe();
    });
    if (this.#following) scrollToBottom();
  }

  #noteScroll() {
    const scroll = takeScroll();
    if (!scroll) return;
    this.#following = isAtBottom() && (this.#following || this.#excerpt.atEnd);
    if (scroll.nearTop) this.#page(() => this.#readEarlier());
    if (scroll.nearBottom) this.#page(() => this.#readLater());
    // Browsers limit how often a page may change its URL.
    clearTimeout(this.#remembering);
    this.#remembering = setTimeout(() => {
      remember({ at: this.#following ? undefined : firstVisible(this.#excerpt.records)?.offset });
      this.#describe();
    }, 200);
  }

  // describe says what lies beyond each end of the excerpt.
  #describe() {
    const { base, end } = this.#stream, { atEnd, records } = this.#excerpt;
    const kept = records.filter((record) => !isNotice(record)), isWhole = atEnd && !this.#hasEarlier();
    $("#earlier").hidden = !this.#hasEarlier();
    $("#later").hidden = atEnd || this.#following;
    fill($("#top-note"), base > 0 && !this.#hasEarlier() && `The records before offset ${number(base)} were truncated.`);
    fill($("#empty"), kept.length === 0 && isWhole && this.#whyEmpty());
    const shown = kept.length > 0 && `Offsets ${number(kept[0].offset)} to ${number(kept.at(-1).offset)} are loaded`;
    const motion = !this.#stream.closed && (this.#following ? "following new records" : "End follows new records");
    fill($("#range"), [`The stream has ${count(end - base, "record")}`, shown, motion].filter(Boolean).join(" · "));
  }

  #whyEmpty() {
    const { base, end, closed, name } = this.#stream;
    if (end > base) return `No record has the topic “${this.#place.topic}”. Choose one of the stream's topics, or clear the box to see them all.`;
    if (closed) return end > 0 ? "The stream has closed, and all its records were truncated." : "The stream closed with no records.";
    const writer = name.owner ? "its workflow publishes or an activity sends one" : "one is appended, by a producer, a POST or streambed append";
    return `The stream has no records${end > 0 ? " left" : " yet"}. Leave this page open: each appears as soon as ${writer}.`;
  }

  #clear() {
    clearTimeout(this.#remembering);
    this.#view.clear();
    $("#earlier").hidden = $("#later").hidden = true;
    for (const note of ["#top-note", "#empty", "#range"]) fill($(note));
  }
}
