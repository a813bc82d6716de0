// The box that the records scroll in. It keeps the reader's place while records come and go.
import { $ } from "./dom.js";

const box = $("#scroller");
// The table's heading covers this much of the top.
const headingPixels = () => $("thead").offsetHeight;
// settled is where the box was last seen or put. A scroll to anywhere else is the reader's.
let settled = 0;

const pixelsBelow = () => box.scrollHeight - box.scrollTop - box.clientHeight;
const topOf = (node) => node.getBoundingClientRect().top - box.getBoundingClientRect().top;

export const isAtBottom = () => pixelsBelow() < 8;

export function scrollTo(top) {
  box.scrollTop = top;
  settled = box.scrollTop;
}

export const scrollToBottom = () => scrollTo(box.scrollHeight);
export const scrollToNode = (node) => scrollTo(box.scrollTop + topOf(node) - headingPixels());

// firstVisible returns the earliest of the records that are in view.
export function firstVisible(records) {
  const { top, bottom } = box.getBoundingClientRect(), covered = top + headingPixels() + 2;
  return records.find(({ node }) => {
    const bounds = node.getBoundingClientRect();
    return bounds.bottom > covered && bounds.top < bottom;
  });
}

// keepingPlace makes a change, and leaves what is in view where it was.
export function keepingPlace(records, change) {
  const anchor = firstVisible(records)?.node, before = anchor && topOf(anchor);
  change();
  const moved = anchor?.isConnected ? topOf(anchor) - before : 0;
  if (Math.abs(moved) >= 1) scrollTo(box.scrollTop + moved);
}

// takeScroll returns the reader's move since it was last called, if there was one, and which end that has brought near.
export function takeScroll() {
  const moved = box.scrollTop - settled, near = box.clientHeight;
  settled = box.scrollTop;
  if (moved === 0) return undefined;
  return { nearTop: moved < 0 && box.scrollTop < near, nearBottom: moved > 0 && pixelsBelow() < near };
}
