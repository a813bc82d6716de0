// Whatever comes from a stream goes into the page as text. The page's policy refuses any other way.

export const $ = (selector) => document.querySelector(selector);

// element makes one of these properties and children. It leaves out the children that are null, undefined or false.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(isContent));
  return made;
}

// fill replaces a node's children, unless they would be the same. That keeps a selection, and spares a screen reader the repeat.
export function fill(node, ...children) {
  const wanted = node.cloneNode();
  wanted.append(...children.filter(isContent));
  if (!node.isEqualNode(wanted)) node.replaceChildren(...wanted.childNodes);
}

const isContent = (child) => child !== null && child !== undefined && child !== false;

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

// linksAsOneStop lets Tab pass a list of links at once. The arrow keys move within it. Call the result after changing the list.
export function linksAsOneStop(list) {
  const links = () => [...list.querySelectorAll("a")];
  function settle() {
    const all = links();
    const stop = all.find((link) => link === document.activeElement) ?? all.find((link) => link.ariaCurrent) ?? all[0];
    for (const link of all) link.tabIndex = link === stop ? 0 : -1;
  }
  list.addEventListener("focusin", settle);
  list.addEventListener("keydown", (event) => {
    const all = links(), at = all.indexOf(event.target);
    const target = all[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key]];
    if (!target) return;
    event.preventDefault();
    target.focus();
  });
  return settle;
}
