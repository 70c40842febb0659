// Asks about one topology, and updates the parts of the page that show it.

import { Actions } from "./actions.js";
import * as api from "./api.js";
import { drawCharts } from "./charts.js";
import { drawGraph } from "./graph.js";
import { Errors, Log } from "./journal.js";
import { learn, recall } from "./memory.js";
import { Sample } from "./sample.js";
import { drawSummary, isOver } from "./summary.js";
import { drawTables } from "./tables.js";

export class Topology {
  isMissing = false; // whether the server has said that the cluster has no such topology
  #memory;
  #acts = 0;
  #errors;
  #log;
  #sample;
  #actions;

  /** `refresh` redraws the page, and polls at once. */
  constructor(name, refresh) {
    this.name = name;
    const memory = (this.#memory = recall(name));
    this.#errors = new Errors(memory);
    this.#log = new Log(memory);
    this.#sample = new Sample(name, memory.sample);
    this.#actions = new Actions(name, (state) => {
      this.#acts++;
      if (state) memory.status = { ...memory.status, state };
      refresh();
    });
  }

  get status() {
    return this.#memory.status;
  }

  /** When the status came, in epoch seconds. */
  get heard() {
    return this.#memory.heard;
  }

  async poll() {
    const [acts, memory] = [this.#acts, this.#memory];
    if (memory.status) this.#sample.poll();
    const status = await api.status(this.name);
    const isSame = status.run === memory.status?.run;
    const [history, logs] = await Promise.all([
      api.points(this.name, (isSame && memory.points.at(-1)?.at) || 0),
      api.lines(this.name, (isSame && memory.lines.at(-1)?.number) || 0),
    ]);
    this.isMissing = false;
    if (acts === this.#acts) learn(memory, { status, history, logs }); // or it predates an action
  }

  /** Asks how a topology that has left the cluster ended. Its last figures stay on the page. */
  async lose() {
    if (this.isMissing) return;
    const memory = this.#memory;
    try {
      learn(memory, await api.ending(this.name));
    } catch (error) {
      if (error.status !== 404) throw error;
      if (memory.status && !isOver(memory.status)) {
        memory.status = { ...memory.status, state: "gone", bottleneck: null };
      }
    }
    this.isMissing = true;
  }

  close() {
    this.#sample.close();
    this.#actions.close();
  }

  /** Draws `status`, whose state is "unknown" if it may be out of date. */
  draw(status, hasServer) {
    const { chosen, points } = this.#memory;
    const choose = (name) => {
      const isSpout = status.steps.find((step) => step.name === name)?.kind === "spout";
      Object.assign(chosen, { throughput: name, [isSpout ? "complete" : "execute"]: name });
      this.draw(status, hasServer);
    };
    // Until someone chooses, the charts follow the bottleneck, and stay on it when the run ends.
    const worst = (this.#memory.worst = status.bottleneck?.step ?? this.#memory.worst);
    drawSummary(status, this.heard);
    drawGraph(status, chosen.throughput, choose);
    drawCharts(status, points, { throughput: worst, execute: worst, ...chosen }, choose);
    drawTables(status);
    this.#errors.draw();
    this.#log.draw();
    this.#sample.update(status);
    this.#actions.update(this.status, hasServer && !this.isMissing);
  }
}
