// Views describe elements, and `patch` brings the document in line. It keeps every node that it
// can, and with them focus, selection and what has been typed. Text only ever becomes text nodes.

/** @typedef {string | number | boolean | null | undefined | ((event: any) => unknown)} Value */
/** @typedef {{tag: string, attributes: Record<string, Value>, children: Child[]}} Described */
/** @typedef {Described | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */

const SVG_TAGS = new Set(["svg", "path"]);
/** Controls, and the marks with which a name could reverse the text around it. */
const UNPRINTABLE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

/** @type {WeakMap<Node, {key: string, attributes: Record<string, Value>}>} */
const made = new WeakMap();

/**
 * @param {string} selector A tag and its classes, such as `p.muted.small`.
 * @param {Record<string, Value>} attributes `key` identifies an element among its siblings, and
 *   `on…` listens. `value` sets a field that is not being typed in; `initial` only fills it once.
 * @param {Children} children
 * @returns {Described}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const names = classes.join(" ") || null;
  return { tag, attributes: { ...attributes, class: names }, children };
}

/** @param {string} text */
export function printable(text) {
  return text.replace(UNPRINTABLE, "\ufffd");
}

/**
 * @param {Element} parent
 * @param {Children} children
 */
export function patch(parent, children) {
  const wanted = keyed(children, "", new Map());
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = made.get(node)?.key;
    if (key !== undefined && wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(child);
    // Moving a node costs it focus and selection, so the others move around one that has either.
    if (node === next || (node.isConnected && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, key, child);
  }
}

/**
 * A child without a key is known by its position, in which absent siblings count too.
 * @param {Children} children
 * @param {string} path
 * @param {Map<string, Described | string>} found
 */
function keyed(children, path, found) {
  children.forEach((child, position) => {
    const place = `${path}/${position}`;
    if (Array.isArray(child)) keyed(child, place, found);
    else if (typeof child === "string" || typeof child === "number") found.set(place, `${child}`);
    else if (child) found.set(`${child.tag} ${child.attributes.key ?? place}`, child);
  });
  return found;
}

/** @param {Described | string} child */
function create(child) {
  if (typeof child === "string") return document.createTextNode("");
  return SVG_TAGS.has(child.tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", child.tag)
    : document.createElement(child.tag);
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.containsNode(node, true);
}

/** @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || isSelected(node);
}

/**
 * @param {Node} node
 * @param {string} key
 * @param {Described | string} child
 */
function update(node, key, child) {
  const before = made.get(node);
  made.set(node, { key, attributes: typeof child === "string" ? {} : child.attributes });
  if (typeof child === "string") {
    const text = printable(child);
    // New wording would undo a selection, so the text at either end of one waits until it is gone.
    if (node.nodeValue !== text && !(before && endsSelection(node))) node.nodeValue = text;
  } else if (node instanceof Element) {
    for (const name in { ...before?.attributes, ...child.attributes }) {
      const value = child.attributes[name];
      if (name === "value" || value !== before?.attributes[name]) setAttribute(node, name, value);
    }
    patch(node, child.children);
  }
}

/** @param {Node} node */
function endsSelection(node) {
  const selection = getSelection();
  const ends = [selection?.anchorNode, selection?.focusNode];
  return selection?.type === "Range" && ends.includes(node);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {Value} value
 */
function setAttribute(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) {
    Reflect.set(element, name, value);
  } else if (name.startsWith("--") && element instanceof HTMLElement) {
    element.style.setProperty(name, `${value}`);
  } else if (name === "value" && element instanceof HTMLInputElement) {
    if (element !== document.activeElement) element.value = `${value}`;
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name === "initial" ? "value" : name, value === true ? "" : `${value}`);
  }
}
