// The top of the page: the list of topologies, and the chosen one's state, verdict and figures.

import { link } from "./api.js";
import { $, blank, h, notice, render, table } from "./dom.js";
import { bytes, clock, compact, duration, number, plural, rate, span } from "./format.js";

const ENDINGS = {
  finished: ["Finished", "It reached the end of its input."],
  drained: ["Drained", "It was stopped once the tuples in flight were done."],
  killed: ["Killed", "It was stopped without waiting for the tuples in flight."],
  failed: ["Failed", "It ended with an error."],
  gone: ["Gone", "It is no longer on the cluster."],
};
const PASSING = {
  starting: ["Starting", "Its tasks are opening."],
  paused: ["Paused", "The spouts emit nothing new. Tuples in flight go on."],
  recovering: ["Recovering", "Tuples flow again once all its tasks have reopened."],
  draining: ["Draining", "The spouts have stopped, and the tuples in flight are finishing."],
  stopping: ["Stopping", "Its tasks are closing."],
};
const MECHANISMS = { none: "no replay" };

export const isOver = (status) => status.state in ENDINGS;

const badge = (state) => h("span", { class: `state ${state}` }, state);

export function drawPicker(fleet, chosen) {
  render($("picker"), fleet.map(({ name, state }) =>
    h("a", { key: name, href: link(name), title: name, "aria-current": name === chosen && "page" },
      h("span", null, name), state !== "running" && badge(state))));
}

export function drawFleet(fleet, missing) {
  const columns = [
    ["Name", (one) => h("a", { href: link(one.name) }, one.name), "name"],
    ["State", (one) => badge(one.state)],
    ["Up", (one) => span(one.seconds), "number"],
    ["Tasks", (one) => one.task_count, "number"],
    ["Input", (one) => (isOver(one) || one.was ? null : rate(one.rate)), "number"],
    ["Restarts", (one) => one.restarts, "number"],
    ["Bottleneck", (one) => one.bottleneck?.summary, "prose"],
  ];
  render($("fleet"),
    missing && notice("plain", "Not found", `There is no topology “${missing}”.`),
    h("section", { class: "card" },
      h("header", null, h("h1", null, "Topologies")),
      fleet.length
        ? h("div", { class: "scroll" }, table(columns, fleet, (one) => one.name))
        : blank("No topology is running. Start one with ",
          h("code", null, "rainband submit FILE"), ", and it will show here.")));
}

export function drawSummary(status, heard) {
  const facts = [
    `${isOver(status) ? "ran" : "up"} ${span(status.seconds)}`,
    plural(status.task_count, "task"),
    MECHANISMS[status.mechanism] ?? status.mechanism,
    status.coordinator_restarts && plural(status.coordinator_restarts, "coordinator restart"),
  ];
  render($("title"), h("h1", null, status.name), badge(status.state),
    h("span", { class: "quiet" }, facts.filter(Boolean).join(" · ")));
  render($("verdict"), verdicts(status, heard));
  render($("figures"), figures(status).map(([name, value, note]) =>
    h("div", { key: name }, h("dt", null, name),
      h("dd", null, h("b", null, value ?? "–"), h("span", { title: note }, note)))));
}

function verdicts(status, heard) {
  const { state, bottleneck, failure, checkpoints, scaling } = status;
  const say = (tone, label, text, more) =>
    notice(tone, label, h("p", { class: "lead" }, text), more);
  if (isOver(status)) {
    const [label, text] = ENDINGS[state];
    if (!failure) return say("plain", label, text, h("p", null, "These are its last figures."));
    const [first, ...rest] = failure.split("\n");
    const more = rest.join("\n").trim();
    return say("bad", label, first, more && h("pre", { tabindex: 0 }, more));
  }
  const told = bottleneck?.cause === "problem" && bottleneck.step;
  const problems = status.steps.filter((step) => step.problem && step.name !== told);
  const held = status.steps.filter((step) =>
    step.watermark_held && step.watermark_held.summary !== step.problem);
  const found = [
    status.was && say("plain", "Unknown", `It was ${status.was} at ${clock(heard)}.`,
      h("p", null, "These are its figures from then.")),
    state in PASSING && say("plain", ...PASSING[state]),
    bottleneck && say("hot", "Bottleneck", bottleneck.summary, h("p", null, bottleneck.advice)),
    problems.length > 0 && notice("bad", "Problem", problems.map((step) =>
      h("p", { key: step.name }, h("b", null, step.name), `: ${step.problem}`))),
    held.length > 0 && notice("plain", "Watermark", held.map((step) =>
      h("p", { key: step.name }, h("b", null, step.name), `: ${step.watermark_held.summary}`))),
    Object.keys(scaling.held).length > 0 && notice("plain", "Not rescaled",
      Object.entries(scaling.held).map(([name, why]) =>
        h("p", { key: name }, h("b", null, name), `: ${why}`))),
    scaling.waiting && notice("plain", "Waiting", scaling.waiting),
    checkpoints.error && notice("bad", "Checkpoint failed", checkpoints.error),
  ].filter(Boolean);
  if (found.length) return found;
  return status.measured
    ? notice("good", "No bottleneck", "No step holds the others back.")
    : notice("plain", "Measuring", "It takes a few seconds to tell whether every step keeps up.");
}

function figures(status) {
  const { steps, checkpoints, at, restarts, rate: input } = status;
  const ago = (age) => (isOver(status) || status.was ? clock(at - age) : `${span(age)} ago`);
  const sum = (read) => steps.reduce((total, step) => total + (read(step) ?? 0), 0);
  const worst = (read) => steps.filter((s) => read(s) != null).sort((a, b) => read(b) - read(a))[0];
  const slowest = worst((step) => step.complete?.p99);
  const behind = worst((step) => (step.watermark == null ? null : at - step.watermark));
  const fullest = worst((step) => step.backlog);
  const emitted = sum((step) => (step.kind === "spout" ? step.counts.emitted : 0));
  return [
    ["Input", rate(input), `${plural(emitted, "tuple")} in all`],
    ["Complete latency, p99", duration(slowest?.complete.p99),
      slowest ? `p50 ${duration(slowest.complete.p50)}` : "not measured"],
    ["Source backlog", fullest && compact(sum((step) => step.backlog)),
      fullest ? "yet to be read" : "not reported"],
    ["Watermark lag", behind && span(at - behind.watermark),
      behind ? `at ${behind.name}` : "no watermark"],
    ["Last checkpoint", checkpoints.age == null ? null : ago(checkpoints.age),
      checkpoints.completed ? bytes(checkpoints.bytes) : "none taken"],
    ["Errors", number(sum((step) => step.counts.errors)), plural(restarts, "restart")],
  ];
}
