// The URL's fragment says which stream is shown, and how: its topic, its view, and the offset at the top unless the reader is at the end.

const streamKeys = ["owner", "namespace", "id", "activity", "run", "stream"];
const placeKeys = ["topic", "view", "at"];

const pick = (from, keys) => Object.fromEntries(keys.filter((key) => (from[key] ?? "") !== "").map((key) => [key, from[key]]));

export const currentAddress = () => pick(Object.fromEntries(new URLSearchParams(location.hash.slice(1))), [...streamKeys, ...placeKeys]);

// streamOf returns the part of an address that the server takes to find the stream.
export const streamOf = (address) => pick(address, streamKeys);

// addressOf returns that of a stream as the server lists it.
export const addressOf = (listed) => streamOf({ ...listed.name, stream: listed.id });

export const href = (address) => `#${new URLSearchParams(pick(address, [...streamKeys, ...placeKeys]))}`;

// go shows another place. The browser's Back button returns from it.
export function go(changes) {
  const target = href({ ...currentAddress(), ...changes });
  if (target === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = target;
}

// The browser changes the URL a moment before it tells the page. Until then, the page shows this one.
let shownHash = location.hash;
addEventListener("hashchange", () => (shownHash = location.hash));

// remember corrects the URL to what is already shown, unless the user has just gone elsewhere.
export function remember(changes) {
  const target = href({ ...currentAddress(), ...changes });
  if (location.hash !== shownHash || target === shownHash) return;
  history.replaceState(null, "", target);
  shownHash = location.hash;
}
