// The live graph.

import { $, blank, classes, h, render } from "./dom.js";
import { bytes, fullName, percent, plural, rate } from "./format.js";
import { layout, WIDTH } from "./layout.js";

const PRESSED = 0.2; // the same threshold as in the bottleneck's verdict
const PAD = 11;
const INNER = WIDTH - 2 * PAD;
const LINE = 15;
const MAX_FUSED = 3; // lines on each side of the step's own name
const MAX_SQL = 4; // lines
const SQL_FONT = "10.5px";
const LEAST_SCALE = 0.78; // below this, the graph scrolls instead of shrinking

const ruler = document.createElement("canvas").getContext("2d");
const family = getComputedStyle(document.body).fontFamily;
let placed = { shape: null };
let centred = null;

export function drawGraph(status, chosen, choose) {
  const frame = $("graph");
  if (!status.steps.length) return render(frame, blank("No steps to show."));
  const steps = status.steps.map((step) => ({
    name: step.name,
    height: 82 + LINE * Object.values(linesOf(step)).flat().length,
  }));
  const shape = JSON.stringify([status.name, steps, status.edges.map(edgeKey)]);
  if (shape !== placed.shape) placed = { shape, ...layout(steps, status.edges) };
  const { width, height, boxes, routes } = placed;
  const props = {
    viewBox: `0 0 ${width} ${height}`,
    style: { minWidth: `${width * LEAST_SCALE}px`, maxWidth: `${width}px` },
  };
  const hatch = { id: "hatch", width: 5, height: 5, patternUnits: "userSpaceOnUse" };
  render(frame, h("svg", props,
    h("pattern", { ...hatch, patternTransform: "rotate(45)" }, h("rect", { width: 3, height: 5 })),
    status.edges.map((edge, at) => wire(edge, routes[at].path)),
    status.edges.map((edge, at) => label(edge, routes[at].label)),
    status.steps.map((step) => box(step, boxes.get(step.name), status, chosen, choose))));

  // Centre on the bottleneck only once, so as not to fight a user who scrolls.
  if (status.bottleneck && centred !== shape) {
    centred = shape;
    const { x } = boxes.get(status.bottleneck.step);
    frame.scrollLeft = (x / width) * frame.scrollWidth - frame.clientWidth / 2;
  }
}

const edgeKey = (edge) => JSON.stringify([edge.source, edge.stream, edge.target]);

const mood = (edge) =>
  classes(edge.blocked >= PRESSED && "pressed", edge.stream === "errors" && "errors",
    !edge.rate && "idle");

function wire(edge, { line, arrow }) {
  const weight = edge.blocked >= PRESSED ? 4.5 : 1.25 + Math.log10(1 + edge.rate) / 4;
  return h("g", { key: `wire ${edgeKey(edge)}`, class: classes("wire", mood(edge)) },
    h("path", { class: "line", d: line, "stroke-width": weight.toFixed(1) }),
    h("path", { class: "arrow", d: arrow }));
}

function label(edge, { x, y }) {
  const stream = edge.stream === "default" ? null : edge.stream;
  const about = [
    `${edge.source}${stream ? `.${stream}` : ""} → ${edge.target}, ${edge.grouping}`,
    `${rate(edge.rate)}, ${plural(edge.tuples, "tuple")} in all`,
    `blocked ${percent(edge.blocked)} of the time, ${bytes(edge.queued_bytes)} queued`,
  ];
  const props = {
    key: `label ${edgeKey(edge)}`,
    class: classes("edge", mood(edge)),
    transform: `translate(${x} ${y})`,
  };
  return h("g", props,
    h("title", null, about.join("\n")),
    h("text", { class: "note", y: -15 }, fit(stream ?? edge.grouping, "11px", 84)),
    h("rect", { x: -29, y: -10, width: 58, height: 20, rx: 10 }),
    h("text", { class: "rate", y: 4 }, rate(edge.rate)),
    edge.blocked >= PRESSED &&
      h("text", { class: "note wait", y: 23 }, `blocked ${percent(edge.blocked)}`));
}

/** A box's extra lines: the fused steps before and after its own, and its part of a query. */
function linesOf({ name, names, sql }) {
  const at = names.indexOf(name);
  return {
    before: fusedLines(names.slice(0, at)),
    after: fusedLines(names.slice(at + 1)),
    sql: wrap(names.filter((one) => Object.hasOwn(sql, one)).map((one) => sql[one]).join(" ")),
  };
}

function wrap(text) {
  const lines = [];
  for (const word of text.match(/\S+/g) ?? []) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && measure(longer, SQL_FONT) <= INNER - 8) lines[lines.length - 1] = longer;
    else if (lines.length < MAX_SQL) lines.push(fit(word, SQL_FONT, INNER - 8));
    else return lines.with(-1, `${lines.at(-1)}…`);
  }
  return lines;
}

function fusedLines(fused) {
  if (fused.length <= MAX_FUSED) return fused;
  return [...fused.slice(0, MAX_FUSED - 1), `${fused.length - MAX_FUSED + 1} more`];
}

function box(step, { x, y, height }, status, chosen, choose) {
  const isBottleneck = status.bottleneck?.step === step.name;
  const { before, after, sql } = linesOf(step);
  const above = LINE * before.length;
  const top = above + LINE * (after.length + sql.length);
  const parts = Object.entries(step.sql).map((part) => part.join(": "));
  const state = step.unbounded ? "state ∞" : step.stateful && "state";
  const kind = [step.kind, plural(step.tasks.length, "task"), state];
  const unbounded = step.unbounded && `Keeps without bound: ${step.unbounded}`;
  const busy = Math.min(step.busy, 1) * INNER;
  const blocked = Math.min(step.blocked * INNER, INNER - busy);
  const trouble = [
    step.problem && "problem",
    step.restarts && plural(step.restarts, "restart"),
    step.counts.errors && plural(step.counts.errors, "error"),
  ].filter(Boolean).join(", ");
  const load = [`busy ${percent(step.busy)}`, `blocked ${percent(step.blocked)}`];
  const props = {
    key: `step ${step.name}`,
    class: classes("step", isBottleneck && "bottleneck"),
    transform: `translate(${x - WIDTH / 2} ${y - height / 2})`,
    tabindex: 0,
    role: "button",
    "aria-pressed": String(step.name === chosen),
    "aria-label": [fullName(step), isBottleneck && "bottleneck", ...load, trouble, unbounded]
      .filter(Boolean).join(", "),
    onclick: () => choose(step.name),
    onkeydown: (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      choose(step.name);
    },
  };
  const bar = (name, from, width) =>
    h("rect", { class: name, x: PAD + from, y: top + 49, width: width.toFixed(1), height: 7 });
  const lines = (name, from, texts) =>
    texts.map((text, at) => h("text", { class: name, x: PAD, y: from + LINE * at }, text));
  return h("g", props,
    h("title", null, [fullName(step), ...parts, unbounded, step.problem].filter(Boolean).join("\n")),
    h("rect", { class: "ring", x: -4, y: -4, width: WIDTH + 8, height: height + 8, rx: 12 }),
    h("rect", { class: "body", width: WIDTH, height, rx: 8 }),
    lines("fused", 22, before.map((name) => `${fit(name, "12px", INNER - 10)} ›`)),
    h("text", { class: "name", x: PAD, y: above + 24 }, fit(step.name, "600 14px", INNER)),
    lines("fused", above + 40, after.map((name) => `› ${fit(name, "12px", INNER - 10)}`)),
    lines("sql", above + 40 + LINE * after.length, sql),
    h("text", { class: "note", x: PAD, y: top + 40 }, kind.filter(Boolean).join(" · ")),
    bar("track", 0, INNER),
    bar("busy", 0, busy),
    bar("blocked", busy, blocked),
    h("text", { class: "load", x: PAD, y: top + 71 }, load[0]),
    h("text", { class: classes("load end", step.blocked >= PRESSED && "wait"), x: WIDTH - PAD,
      y: top + 71 }, load[1]),
    isBottleneck && tag("verdict", "Bottleneck", 0),
    trouble && tag("trouble", trouble, height + 5));
}

function tag(name, text, y) {
  const shown = fit(text, "600 11px", WIDTH - 32);
  const width = Math.round(measure(shown, "600 11px")) + 16;
  return h("g", { class: `tag ${name}`, transform: `translate(${WIDTH - width - 8} ${y - 9})` },
    h("rect", { width, height: 18, rx: 9 }),
    h("text", { x: width / 2, y: 13 }, shown));
}

function measure(text, font) {
  ruler.font = `${font} ${family}`;
  return ruler.measureText(text).width;
}

/** Shortens text to fit by cutting out its middle, since long names tend to differ at the ends. */
function fit(text, font, room) {
  if (measure(text, font) <= room) return text;
  const letters = [...text];
  for (let half = Math.min(letters.length >> 1, 20); half > 0; half--) {
    const cut = [...letters.slice(0, half), "…", ...letters.slice(-half)].join("");
    if (measure(cut, font) <= room) return cut;
  }
  return "…";
}
