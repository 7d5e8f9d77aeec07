// Creates DOM elements and patches the document in place.
// Strings become text nodes or attribute values, and are never parsed as HTML.

/** @import { Child } from "./view.js" */
/** @typedef {Record<string, string | number | false | null | undefined>} Attributes */

/**
 * Escapes control, zero-width and bidirectional control characters in `text`.
 * @param {string} text
 */
export function escapeInvisible(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u200b\ufeff]/gu, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
}

/**
 * @param {Element} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 * @returns {Element}
 */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    element.setAttribute(name, name === "title" ? escapeInvisible(String(value)) : String(value));
  }
  for (const child of children) {
    if (Array.isArray(child)) populateElement(element, {}, child);
    else if (child instanceof Node) element.append(child);
    else if (child !== false && child != null) element.append(escapeInvisible(String(child)));
  }
  return element;
}

/**
 * @param {string} name A tag and its classes, as in `p.note`.
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag = "div", ...classes] = name.split(".");
  return populateElement(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function createSvgElement(tag, attributes, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id An id in index.html. */
export function getElement(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Node} node */
function getNodeKey(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? ""}` : "";
}

/**
 * Sets the children of `parent`, reusing existing nodes where possible to preserve
 * focus, selection and scroll positions. Nodes are matched by tag name and `data-key`.
 * @param {Node} parent
 * @param {Child[]} children
 */
export function patchChildren(parent, ...children) {
  reconcileChildren(parent, [...h("div", {}, ...children).childNodes]);
}

/**
 * @param {Node} parent
 * @param {ChildNode[]} requested
 */
function reconcileChildren(parent, requested) {
  /** @type {Map<string, ChildNode[]>} */
  const reusable = new Map();
  for (const node of parent.childNodes) {
    const candidates = reusable.get(getNodeKey(node)) ?? [];
    candidates.push(node);
    reusable.set(getNodeKey(node), candidates);
  }
  const nodes = requested.map((newNode) => updateNode(reusable.get(getNodeKey(newNode))?.shift(), newNode));
  for (const node of [...reusable.values()].flat()) node.remove();
  let cursor = parent.firstChild;
  for (const node of nodes) {
    // Moving a node drops its focus, so the nodes before it are removed instead.
    while (cursor && cursor !== node && node.contains(document.activeElement)) {
      const next = cursor.nextSibling;
      cursor.remove();
      cursor = next;
    }
    if (node === cursor) cursor = node.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

/**
 * @param {ChildNode | undefined} node
 * @param {ChildNode} newNode
 */
function updateNode(node, newNode) {
  if (!node) return newNode;
  if (node instanceof Element && newNode instanceof Element) {
    for (const name of node.getAttributeNames()) {
      if (!newNode.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of newNode.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    const selected = newNode instanceof HTMLSelectElement ? newNode.value : "";
    reconcileChildren(node, [...newNode.childNodes]);
    // After user input, the `selected` attribute no longer determines the value.
    if (node instanceof HTMLSelectElement && node.value !== selected) node.value = selected;
  } else if (node.nodeValue !== newNode.nodeValue) {
    node.nodeValue = newNode.nodeValue;
  }
  return node;
}
