// Throughput and latency over time. A chart has two lines, one solid and one dashed.

import { $, h, options, render } from "./dom.js";
import { clock, duration, rate } from "./format.js";

const HEIGHT = 150;
const [LEFT, RIGHT, TOP, BOTTOM] = [54, 10, 8, 22];
const LEAST_SPAN = 30; // seconds
const TIME_STEPS = [10, 15, 30, 60, 120, 300, 600, 1800, 3600];

class Chart {
  #series = [];
  #times = [];
  #cursor = null; // a time, not an index, so that it stays on its point as more arrive
  #timeAt = () => 0;

  constructor(frame, format) {
    Object.assign(this, { frame, format });
    frame.onpointermove = frame.onpointerdown = (event) =>
      this.#point(this.#timeAt(event.clientX - frame.getBoundingClientRect().left));
    frame.onpointerleave = frame.onblur = () => this.#point(null);
    frame.onkeydown = (event) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!move) return;
      event.preventDefault();
      this.#point(this.#times[this.#index() + move] ?? this.#cursor);
    };
    addEventListener("resize", () => this.#draw());
  }

  /** Each of `series` is [label, a value or null for each time]. */
  show(times, series) {
    [this.#times, this.#series] = [times, series];
    this.#draw();
  }

  #point(time) {
    this.#cursor = time;
    this.#draw();
  }

  #index() {
    const off = this.#times.map((time) => Math.abs(time - this.#cursor));
    return this.#cursor === null ? off.length - 1 : off.indexOf(Math.min(...off));
  }

  #draw() {
    const [times, series, width] = [this.#times, this.#series, this.frame.clientWidth];
    const all = series.flatMap(([, values]) => values).filter((value) => value != null);
    if (!all.length || width <= LEFT + RIGHT) {
      return render(this.frame, h("p", { class: "blank" }, "Nothing measured yet."));
    }
    const end = times.at(-1);
    const start = Math.min(times[0], end - LEAST_SPAN);
    const room = width - LEFT - RIGHT;
    const levels = ticks(Math.max(...all) || 1);
    const x = (time) => Math.round(LEFT + ((time - start) / (end - start)) * room);
    const y = (value) => (TOP + (1 - value / levels.at(-1)) * (HEIGHT - TOP - BOTTOM)).toFixed(1);
    this.#timeAt = (at) => start + ((at - LEFT) / room) * (end - start);

    const every = TIME_STEPS.find((step) => (step / (end - start)) * room >= 72) ?? end - start;
    const marks = [];
    for (let time = Math.ceil(start / every) * every; x(time) < width - 26; time += every) {
      marks.push(time);
    }
    const at = this.#index();
    const pointing = this.#cursor !== null;
    // An isolated value is drawn as a line of zero length, which the round cap shows as a dot.
    const line = (values) => values.map((value, n) => {
      if (value == null) return "";
      const spot = `${x(times[n])} ${y(value)}`;
      return values[n - 1] == null ? `M${spot}h0` : `L${spot}`;
    }).join("");

    render(this.frame,
      h("div", { class: "reading" },
        series.map(([label, values], n) => h("span", null,
          h("i", { class: `stroke series-${n}` }), `${label} `,
          h("b", null, this.format(values[at]) ?? "–"))),
        h("time", null, pointing && clock(times[at]))),
      h("svg", { width, height: HEIGHT, "aria-hidden": "true" },
        h("g", { class: "levels" }, levels.map((level) => [
          h("path", { d: `M${LEFT} ${y(level)}h${room}` }),
          h("text", { x: LEFT - 7, y: y(level), dy: 4 }, this.format(level)),
        ])),
        h("g", { class: "times" }, marks.map((time) => [
          h("path", { d: `M${x(time)} ${y(0)}v4` }),
          h("text", { x: x(time), y: HEIGHT - 4 }, clock(time).slice(0, every < 60 ? 8 : 5)),
        ])),
        series.map(([, values], n) => h("path", { class: `series series-${n}`, d: line(values) })),
        pointing && h("path", { class: "cursor", d: `M${x(times[at])} ${TOP}V${y(0)}` }),
        pointing && series.map(([, values], n) => values[at] != null &&
          h("circle", { class: `series-${n}`, cx: x(times[at]), cy: y(values[at]), r: 3.5 }))));
  }
}

/** Returns round values for an axis, from zero to `greatest` or just past it. */
function ticks(greatest) {
  const power = 10 ** Math.floor(Math.log10(greatest / 4));
  const step = [1, 2, 5, 10].map((n) => n * power).find((size) => 4 * size >= greatest);
  return Array.from({ length: Math.ceil(greatest / step) + 1 }, (_, n) => n * step);
}

const throughput = new Chart($("throughput"), rate);
const execute = new Chart($("execute"), duration);
const complete = new Chart($("complete"), duration);

/** Draws the charts. `chosen` maps each chart to the step that it shows. */
export function drawCharts(status, points, chosen, choose) {
  const times = points.map((point) => point.at);
  const pick = (id, fits) => {
    const select = $(`${id}-step`);
    const steps = status.steps.filter(fits);
    options(select, steps.map((step) => step.name), chosen[id]);
    select.onchange = () => choose(select.value);
    const values = (read) => points.map((point) => read(point.steps[select.value] ?? {}));
    return { step: steps[select.selectedIndex], values };
  };
  const quantiles = (id, { values }) =>
    ["p50", "p99"].map((name) => [name, values((step) => step[id]?.[name])]);

  const { step, values } = pick("throughput", () => true);
  const flows = [["in", values((s) => s.rate_in)], ["out", values((s) => s.rate_out)]];
  throughput.show(times, step?.kind === "spout" ? flows.slice(1) : flows);
  execute.show(times, quantiles("execute", pick("execute", (s) => s.kind !== "spout")));
  complete.show(times, quantiles("complete", pick("complete", (s) => s.kind === "spout")));
}
