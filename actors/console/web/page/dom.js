// Describe what should be there with h(), and render() changes only what differs. So focus, a
// selection and an open <details> outlast an update. Strings only ever become text nodes.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap(); // node -> its last description

export const $ = (id) => document.getElementById(id);

/** `key` names an element among its siblings, `on...` is a listener, and the rest attributes. */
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
    else if (name === "style") Object.assign(node.style, value); // the CSP bars the attribute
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

/** A column is [title, row => cell, class]. One that has nothing to show is left out. */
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

/** What scrolls by should stand still while someone copies from it. */
export function holdsSelection(element) {
  const selection = getSelection();
  return !selection.isCollapsed && element.contains(selection.anchorNode);
}
