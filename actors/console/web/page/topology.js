// Holds what is known about one topology, and updates the parts of the page that show it.

import { Actions } from "./actions.js";
import * as api from "./api.js";
import { drawCharts } from "./charts.js";
import { $ } from "./dom.js";
import { drawGraph } from "./graph.js";
import { Errors, Log } from "./journal.js";
import { Sample } from "./sample.js";
import { drawSummary, isOver } from "./summary.js";
import { drawTables } from "./tables.js";

const MAX_POINTS = 300;

export class Topology {
  status = null;
  #chosen = {}; // the step chosen for each chart
  #acts = 0;
  #points;
  #errors;
  #log;
  #sample;
  #actions;

  constructor(name, refresh) {
    this.name = name;
    this.#forget();
    this.#sample = new Sample(name);
    this.#actions = new Actions(name, (state, action) => {
      this.#acts++;
      this.status = { ...this.status, state };
      if (action === "kill") this.lose();
      refresh();
    });
  }

  #forget() {
    [this.#points, this.#errors, this.#log] = [[], new Errors(), new Log()];
    $("errors").replaceChildren();
  }

  async poll() {
    this.#sample.poll();
    const acts = this.#acts;
    const status = await api.status(this.name);
    const [before, isNew] = [this.status, this.status && isSuccessor(status, this.status)];
    const [points, lines] = await Promise.all([
      api.points(this.name, isNew ? 0 : (this.#points.at(-1)?.at ?? 0)),
      api.lines(this.name, isNew ? 0 : this.#log.last),
    ]);
    if (acts !== this.#acts && before) return; // this status predates the last action
    if (isNew) this.#forget();
    this.status = status;
    this.#points = [...this.#points, ...points].slice(-MAX_POINTS);
    this.#log.add(lines);
    this.#errors.add(status.errors);
  }

  /** Marks the topology as gone from the cluster. Its last figures stay on the page. */
  lose() {
    if (!this.status) return;
    const state = isOver(this.status) ? this.status.state : "gone";
    this.status = { ...this.status, state, bottleneck: null, removed: true };
  }

  close() {
    this.#sample.stop();
    this.#actions.close();
  }

  draw() {
    const { status } = this;
    const choose = (name) => {
      const isSpout = this.status.steps.find((step) => step.name === name)?.kind === "spout";
      Object.assign(this.#chosen, { throughput: name, [isSpout ? "complete" : "execute"]: name });
      this.draw();
    };
    // Until someone chooses, the charts follow the bottleneck.
    const worst = status.bottleneck?.step;
    const charted = { throughput: worst, execute: worst, ...this.#chosen };
    drawSummary(status);
    drawGraph(status, this.#chosen.throughput, choose);
    drawCharts(status, this.#points, charted, choose);
    drawTables(status);
    this.#errors.draw();
    this.#log.draw();
    this.#sample.update(status);
    this.#actions.update(status);
  }
}

/** Whether another run has taken the name. */
function isSuccessor(now, before) {
  if (isOver(now)) return false;
  const began = (status) => status.at - status.seconds;
  return isOver(before) || now.seconds < before.seconds ||
    (before.seconds > 0 && began(now) - began(before) > 5);
}
