// Builds and updates elements. All text passes through here, and none is ever parsed as markup.

/** Characters that draw nothing, or that change how their neighbours are drawn. */
const UNSEEN = /([\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;
const HANDLERS = /** @type {const} */ (["onclick", "onkeydown", "onpointerenter", "onpointerleave"]);

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** One of the elements in index.html. @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Text that keeps its line ends and tabs. @param {string} text @returns {Child} */
export function multiline(text) {
  return text.split(/([\n\t]+)/).map((part, index) => (index % 2 ? new Text(part) : part));
}

/**
 * Gives `parent` these children. Nodes that are there already are kept, and with them the focus,
 * the selection and a click that has begun. `data-key` says which element is which.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  patch(parent, children.flatMap(nodes));
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  for (const node of children.flatMap(nodes)) element.append(node);
  return element;
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (!child) return [];
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return child.split(UNSEEN).flatMap((part, index) => {
    return index % 2 ? [codePoint(part)] : part ? [/** @type {Node} */ (new Text(part))] : [];
  });
}

/** @param {string} character */
function codePoint(character) {
  const hex = Number(character.codePointAt(0)).toString(16).toUpperCase().padStart(4, "0");
  return h("span", { class: "unseen" }, `U+${hex}`);
}

/** @param {Element} parent @param {Node[]} wanted */
function patch(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const children = wanted.map((node) => {
    const known = spare.get(identity(node))?.shift();
    if (known) update(known, node);
    return known ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const node of children) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key")}` : "";
}

/** @param {Node} known @param {Node} wanted */
function update(known, wanted) {
  if (!(known instanceof Element && wanted instanceof Element)) {
    if (known.nodeValue !== wanted.nodeValue) known.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of known.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) known.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (known.getAttribute(name) !== value) known.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(known, name, Reflect.get(wanted, name));
  patch(known, [...wanted.childNodes]);
}
