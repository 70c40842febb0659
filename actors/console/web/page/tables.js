// Steps, tasks, checkpoints and the components' own metrics.

import { $, blank, h, render, table } from "./dom.js";
import { bytes, clock, duration, fullName, number, percent, rate, span } from "./format.js";

const MAX_METRICS = 200;
const SLOW = 2; // a call or a silence is mentioned after this many seconds

export function drawTables(status) {
  render($("steps"), status.steps.length ? steps(status) : blank("No steps."));
  const parts = status.steps.flatMap(partsOfQuery);
  $("sql-card").hidden = !parts.length;
  render($("sql"), parts.length > 0 && table(SQL, parts, (part) => part.name));
  render($("tasks"), status.tasks.length ? tasks(status) : blank("No tasks."));
  const { decisions } = status.scaling;
  $("scaling-card").hidden = !decisions.length && !status.steps.some((step) => step.auto);
  render($("scaling"), decisions.length ? scaling(decisions) : blank("No rescale so far."));
  render($("checkpoints"), checkpoints(status));
  render($("metrics"), metrics(status));
}

const figure = (title, cell) => [title, cell, "number"];
const unlessZero = (format, value) => (value ? format(value) : null);

const FLOW = [
  figure("In", (row) => (row.kind === "spout" ? null : rate(row.rate_in))),
  figure("Out", (row) => rate(row.rate_out)),
  figure("Busy", (row) => percent(row.busy)),
  figure("Blocked", (row) => percent(row.blocked)),
];

const STATE = [
  figure("Keys", (row) => (row.stateful ? number(row.keys) : null)),
  figure("Saved state", (row) => unlessZero(bytes, row.state_bytes)),
];

const SQL = [
  ["Step", (part) => part.name, "name"],
  ["Its part of the query", (part) => part.text, "value"],
  ["Keeps without bound", (part) => part.unbounded, "prose"],
];

const partsOfQuery = ({ name: own, names, sql, unbounded }) =>
  names.filter((name) => Object.hasOwn(sql, name))
    .map((name) => ({ name, text: sql[name], unbounded: name === own ? unbounded : null }));

function steps({ steps, at, bottleneck }) {
  const count = (title, name) => figure(title, (step) => unlessZero(number, step.counts[name]));
  const columns = [
    ["Step", fullName, "name"],
    figure("Tasks", (step) => step.tasks.length),
    figure("Auto", ({ auto }) => auto && `${auto.least} to ${auto.most}`),
    ...FLOW,
    figure("Execute p50", (step) => duration(step.execute?.p50)),
    figure("p99", (step) => duration(step.execute?.p99)),
    figure("Queued", (step) => bytes(step.queued_bytes)),
    figure("Watermark lag", (step) => (step.watermark == null ? null : span(at - step.watermark))),
    figure("Backlog", (step) => number(step.backlog)),
    ...STATE,
    count("Errors", "errors"),
    count("Failed", "failed"),
    count("Replayed", "replayed"),
    count("Late", "late"),
    ["Keeps without bound", (step) => step.unbounded, "prose"],
  ];
  return table(columns, steps, (step) => step.name, (s) => s.name === bottleneck?.step && "hot");
}

function scaling(decisions) {
  const changes = ({ tasks }) =>
    Object.entries(tasks).map(([name, [old, now]]) => `${name}: ${old} → ${now}`).join(", ");
  const columns = [
    ["When", (one) => clock(one.at)],
    ["Tasks", (one) => changes(one) || "moved", "name"],
    ["Reason", (one) => one.reason, "prose"],
  ];
  return table(columns, decisions.toReversed(), (one) => one.at);
}

function tasks({ tasks, steps, bottleneck }) {
  const traits = new Map(steps.map(({ name, kind, stateful }) => [name, { kind, stateful }]));
  const node = ({ node }) => node && h("code", { title: node }, node.slice(0, 8));
  const address = ({ host, port }) =>
    host && h("code", null, `${host.includes(":") ? `[${host}]` : host}:${port}`);
  const columns = [
    figure("Task", (task) => task.id),
    ["Step", (task) => task.component, "name"],
    ["Node", node],
    ["Address", address],
    ...FLOW,
    figure("CPU", (task) => percent(task.cpu)),
    figure("Memory", (task) => unlessZero(bytes, task.memory)),
    ...STATE,
    figure("Pending", (task) => unlessZero(number, task.pending)),
    figure("Restarts", (task) => task.restarts),
    ["Note", note, "prose"],
  ];
  const rows = tasks.map((task) => ({ ...task, ...traits.get(task.component) }));
  return table(columns, rows, (task) => task.id, (task) => task.id === bottleneck?.task && "hot");
}

function note({ problem, call, silent_for, last_death }) {
  const where = call?.where ? `, at ${call.where}` : "";
  const notes = [
    problem,
    call?.seconds >= SLOW && `In ${call.name}() for ${span(call.seconds)}${where}`,
    silent_for >= SLOW && `Silent for ${span(silent_for)}`,
    last_death && `Last restart: ${last_death.split("\n")[0]}`,
  ];
  return notes.filter(Boolean).join(" · ") || null;
}

function checkpoints({ checkpoints: taken, mechanism }) {
  if (!taken.completed && !taken.failed && !taken.resumed) {
    return blank(mechanism === "checkpoints" ? "None yet." : "None has been taken.");
  }
  const facts = [
    ["Age", span(taken.age)],
    ["Size", bytes(taken.bytes)],
    ["Took", `${duration(taken.seconds)}, and held a task up for ${duration(taken.pause)}`],
    ["Count", `${number(taken.completed)} completed, ${number(taken.failed)} failed`],
    ["Location", taken.location],
    ["Resumed", taken.resumed && `yes, in ${duration(taken.restore_seconds)}`],
    ["Error", taken.error],
  ];
  return h("dl", { class: "facts" }, facts.map(([name, value]) =>
    value && h("div", { key: name }, h("dt", null, name), h("dd", null, value))));
}

function metrics({ steps }) {
  const all = steps.flatMap((step) => step.metrics.map((one) => ({ ...one, step: step.name })));
  if (!all.length) {
    return blank("None. A component adds one with ",
      h("code", null, 'self.metrics.counter("name")'), ".");
  }
  const labels = (one) => Object.entries(one.labels).map((pair) => pair.join("=")).join(", ");
  const rough = (value) => (value == null ? "–" : number(Number(value.toPrecision(3))));
  const value = (one) =>
    one.kind === "histogram"
      ? `p50 ${rough(one.p50)} · p99 ${rough(one.p99)} · n ${number(one.count)}`
      : number(one.value);
  const columns = [
    ["Step", (one) => one.step],
    ["Metric", (one) => h("span", { title: one.kind }, one.name), "name"],
    ["Labels", (one) => labels(one) || null],
    figure("Value", value),
  ];
  const key = (one) => JSON.stringify([one.step, one.name, one.labels]);
  return [
    table(columns, all.slice(0, MAX_METRICS), key),
    all.length > MAX_METRICS && blank(`${number(all.length - MAX_METRICS)} more are at /metrics.`),
  ];
}
