// A small virtual DOM. Describe the content with h(), and render() changes only what differs, so
// focus, a selection and an open <details> survive an update. Strings always become text nodes.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap(); // node -> its last description

export const $ = (id) => document.getElementById(id);

/** Describes an element. Props are attributes, except its `key` and `on...` listeners. */
export const h = (tag, props, ...children) => ({ tag, props: props ?? {}, children });

export function render(parent, ...children) {
  const wanted = children
    .flat(Infinity)
    .map((child, index) => [child, child?.props?.key ?? `@${index}`])
    .filter(([child]) => child || child === 0);
  const old = new Map([...parent.childNodes].map((node) => [drawn.get(node)?.id, node]));
  const nodes = wanted.map(([child, key]) => {
    const id = `${child.tag ?? "#text"} ${key}`;
    const node = old.get(id) ?? create(parent, child.tag);
    old.delete(id);
    if (child.tag) update(node, child, drawn.get(node)?.props ?? {});
    else if (node.data !== String(child)) node.data = child;
    drawn.set(node, { id, props: child.props });
    return node;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(parent, tag) {
  if (!tag) return document.createTextNode("");
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, { props, children }, before) {
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name === "style") Object.assign(node.style, value); // the CSP forbids the attribute
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  render(node, children);
}

export const classes = (...names) => names.filter(Boolean).join(" ");

export const blank = (...text) => h("p", { class: "blank" }, text);

export function notice(tone, label, ...body) {
  const props = { key: `${tone} ${label}`, class: `notice ${tone}` };
  return h("div", props, h("strong", { class: "label" }, label), h("div", null, body));
}

/** Describes a table. A column is [title, row => cell, class], and is left out if it is empty. */
export function table(columns, rows, key, rowClass = () => null) {
  const cells = rows.map((row) => columns.map(([, cell]) => cell(row)));
  const shown = [...columns.keys()].filter((at) => cells.some((row) => row[at] != null));
  const line = (tag, content) =>
    shown.map((at) => h(tag, { key: at, class: columns[at][2] }, content(at)));
  const body = rows.map((row, n) =>
    h("tr", { key: key(row, n), class: rowClass(row) }, line("td", (at) => cells[n][at] ?? "–")));
  const head = h("tr", null, line("th", (at) => columns[at][0]));
  return h("table", null, h("thead", null, head), h("tbody", null, body));
}

export function options(select, names, chosen = select.value) {
  render(select, names.map((name) => h("option", { key: name, value: name }, name)));
  if (names.includes(chosen) && select.value !== chosen) select.value = chosen;
}

/** Whether text is selected in the element, which should then not update while it is copied. */
export function holdsSelection(element) {
  const selection = getSelection();
  return !selection.isCollapsed && element.contains(selection.anchorNode);
}
