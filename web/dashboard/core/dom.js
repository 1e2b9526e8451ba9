// Builds the page from nodes and never from markup, so that users' text stays text.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

/** Control characters and direction overrides, which would hide or disguise the text around them. */
const UNSEEN = /(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @param {Child[]} children @returns {Node[]} */
function toNodes(children) {
  return children.flat(2).flatMap((child) => {
    if (child instanceof Node) return [child];
    if (child === false || child === null || child === undefined || child === "") return [];
    const text = String(child).replace(UNSEEN, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
    return [document.createTextNode(text)];
  });
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children @returns {E} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {...Child} children
 * @returns {SVGElementTagNameMap[Tag]}
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Makes these the element's children, but keeps the nodes that are already there, so that a live update disturbs no
 * focus, selection or click. Children are paired by `data-key`, or else by position. Of handlers, it carries `onclick`.
 * @param {Element} parent @param {...Child} children
 */
export function show(parent, ...children) {
  const keyed = new Map([...parent.children].map((child) => [keyOf(child), child]));
  const wanted = toNodes(children);
  const wantedKeys = new Set(wanted.map(keyOf));
  for (const child of [...parent.children]) {
    if (keyOf(child) !== null && !wantedKeys.has(keyOf(child))) child.remove();
  }
  let place = parent.firstChild;
  for (const next of wanted) {
    const key = keyOf(next);
    const old = key === null ? place : keyed.get(key);
    const kept = old && old.nodeName === next.nodeName && keyOf(old) === key ? update(old, next) : next;
    if (kept === place) place = place.nextSibling;
    else parent.insertBefore(kept, place);
  }
  while (place) {
    const spare = place;
    place = place.nextSibling;
    spare.remove();
  }
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? node.getAttribute("data-key") : null;
}

/** @param {Node} old @param {Node} next */
function update(old, next) {
  if (old === next) return old;
  if (old instanceof Element && next instanceof Element) {
    for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    Reflect.set(old, "onclick", Reflect.get(next, "onclick"));
    show(old, [...next.childNodes]);
  } else if (old.nodeValue !== next.nodeValue) {
    old.nodeValue = next.nodeValue;
  }
  return old;
}
