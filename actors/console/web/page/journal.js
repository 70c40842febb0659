// Errors and log lines.

import { $, blank, h, holdsSelection, render } from "./dom.js";
import { clock } from "./format.js";

const MAX_KINDS = 30;
const MAX_LINES = 500;

/** The API returns only each task's last few errors, so this keeps any that the user is reading. */
export class Errors {
  #kinds = new Map(); // oldest first, and each keeps its place
  #open = new Set();

  add(notes) {
    if (holdsSelection($("errors"))) return;
    for (const note of [...notes].reverse()) {
      const frames = note.traceback.match(/^ +File .*/gm) ?? note.message;
      const kind = JSON.stringify([note.component, note.fate, note.error_type, frames]);
      if (!this.#open.has(kind)) this.#kinds.set(kind, note);
    }
    const stale = [...this.#kinds].filter(([kind]) => !this.#open.has(kind));
    stale.sort(([, a], [, b]) => b.at - a.at);
    for (const [kind] of stale.slice(MAX_KINDS)) this.#kinds.delete(kind);
  }

  draw() {
    const rows = [...this.#kinds].reverse().map(([kind, note]) => {
      const ontoggle = ({ target }) => this.#open[target.open ? "add" : "delete"](kind);
      return h("details", { key: kind, ontoggle },
        h("summary", null,
          h("time", null, clock(note.at)),
          h("b", null, note.component),
          h("span", { class: "message" }, `${note.error_type}: ${note.message}`),
          h("span", { class: "fate" }, note.fate)),
        h("p", null, `Task ${note.task}`, note.record && [", on ", h("code", null, note.record)]),
        h("pre", { tabindex: 0 }, note.traceback || note.message));
    });
    render($("errors"), rows.length ? rows : blank("None."));
  }
}

export class Log {
  #lines = [];
  #drawn = null;

  get last() {
    return this.#lines.at(-1)?.number ?? 0;
  }

  add(lines) {
    const last = this.last;
    this.#lines = [...this.#lines, ...lines.filter((line) => line.number > last)].slice(-MAX_LINES);
  }

  /** Draws the log and scrolls to its end, unless the user has scrolled up or selected text. */
  draw() {
    const frame = $("log");
    const atEnd = frame.scrollTop + frame.clientHeight >= frame.scrollHeight - 8;
    const isRead = this.#drawn !== null && (!atEnd || holdsSelection(frame));
    if (this.#drawn === this.last || isRead) return;
    this.#drawn = this.last;
    const rows = this.#lines.map((line) =>
      h("div", { key: line.number, class: "line" },
        h("time", null, clock(line.at)), " ",
        h("b", null, `${line.component}[${line.task}]`), " ", line.text));
    render(frame, rows.length ? rows : blank("Nothing has been printed or logged."));
    frame.scrollTop = frame.scrollHeight;
  }
}
