// Shows a few tuples of one stream. Sampling costs the topology a little, so it runs on request.

import * as api from "./api.js";
import { $, blank, h, holdsSelection, options, render, table } from "./dom.js";
import { isOver } from "./summary.js";

export class Sample {
  #name;
  #on = false;
  #asking = false;
  #found = null;
  #error = null;

  constructor(name) {
    this.#name = name;
    $("sampling").onclick = () => this.#restart(!this.#on);
    $("stream").onchange = () => {
      this.#found = null;
      this.#restart(this.#on);
    };
  }

  update(status) {
    options($("stream"), [...new Set(status.steps.flatMap(streams))]);
    $("sampling").disabled = isOver(status);
    this.#on &&= !isOver(status);
    this.#draw();
  }

  stop() {
    this.#on = false;
  }

  async poll() {
    if (!this.#on || this.#asking) return;
    const stream = $("stream").value;
    this.#asking = true;
    const answer = await api.sample(this.#name, stream).catch((error) => error);
    this.#asking = false;
    if (!this.#on || stream !== $("stream").value) return;
    if (answer instanceof Error) [this.#on, this.#error] = [false, answer.message];
    else if (!holdsSelection($("sample"))) this.#found = answer;
    this.#draw();
  }

  #restart(on) {
    [this.#on, this.#error] = [on, null];
    this.#draw();
    this.poll();
  }

  #draw() {
    render($("sampling"), this.#on ? "Stop sampling" : "Start sampling");
    const { fields = [], rows = [] } = this.#found ?? {};
    const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
    const columns = fields.map((field, at) => [field, (row) => text(row[at]), "value"]);
    const hint = this.#on
      ? "Waiting for a tuple…"
      : "See a few tuples a second of any stream. While it is on, it costs the topology a little.";
    render($("sample"),
      this.#error && h("p", { class: "refusal", role: "alert" }, this.#error),
      rows.length ? table(columns, rows, (_, at) => at) : blank(hint));
  }
}

const streams = ({ name, fused, streams }) =>
  [...fused, ...streams.map((stream) => (stream === "default" ? name : `${name}.${stream}`))];
