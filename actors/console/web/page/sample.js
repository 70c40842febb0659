// Shows a few tuples of one stream. Sampling costs the topology a little, so it runs on request.

import * as api from "./api.js";
import { $, blank, h, holdsSelection, options, render, table } from "./dom.js";
import { isOver } from "./summary.js";

export class Sample {
  #name;
  #kept; // the chosen `stream`, whether sampling is `on`, and what was last `found`
  #asking = false;
  #closed = false;
  #error = null;

  constructor(name, kept) {
    [this.#name, this.#kept] = [name, kept];
    $("sampling").onclick = () => this.#restart(!kept.on);
    $("stream").onchange = () => {
      [kept.stream, kept.found] = [$("stream").value, null];
      this.#restart(kept.on);
    };
  }

  update(status) {
    const [kept, names] = [this.#kept, [...new Set(status.steps.flatMap(streams))]];
    if (!names.includes(kept.stream)) {
      Object.assign(kept, { stream: names[0], on: false, found: null });
    }
    options($("stream"), names, kept.stream);
    $("sampling").disabled = isOver(status);
    if (isOver(status)) [kept.on, this.#error] = [false, null];
    this.#draw();
  }

  close() {
    this.#closed = true;
  }

  async poll() {
    const kept = this.#kept;
    const { stream } = kept;
    if (!kept.on || this.#asking) return;
    this.#asking = true;
    const answer = await api.sample(this.#name, stream).catch((error) => error);
    this.#asking = false;
    if (this.#closed || !kept.on || stream !== kept.stream) return;
    // Only a stream that does not exist ends the sampling. Any other trouble may pass.
    if (answer.status === 400) kept.on = false;
    this.#error = answer.status ? answer.message : null;
    // After a pause the server starts with no rows, so the last ones stay until it has some.
    if (answer.rows?.length && !holdsSelection($("sample"))) kept.found = answer;
    this.#draw();
  }

  #restart(on) {
    [this.#kept.on, this.#error] = [on, null];
    this.#draw();
    this.poll();
  }

  #draw() {
    const { on, found } = this.#kept;
    render($("sampling"), on ? "Stop sampling" : "Start sampling");
    const { fields = [], rows = [], key, ops } = found ?? {}; // only a table has the last two
    const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
    const lines = rows.map((values, at) => ({ values, op: ops?.[at] }));
    const cell = (field, at) => ({ values, op }) =>
      op === "delete" && !key.includes(field) ? "" : text(values[at]);
    const columns = [
      ["Change", (line) => line.op, "op"],
      ...fields.map((field, at) => [field, cell(field, at), "value"]),
    ];
    const hint = on
      ? "Waiting for a tuple…"
      : "See a few tuples a second of any stream. While it is on, it costs the topology a little.";
    render($("sample"),
      this.#error && h("p", { class: "refusal", role: "alert" }, this.#error),
      rows.length ? table(columns, lines, (_, at) => at, (line) => line.op) : blank(hint));
  }
}

function streams({ name, names, streams, sql }) {
  const own = streams.map((stream) => (stream === "default" ? name : `${name}.${stream}`));
  const ofGuest = (guest) => (Object.hasOwn(sql, guest) ? [guest, `${guest}.errors`] : guest);
  return names.flatMap((one) => (one === name ? own : ofGuest(one)));
}
