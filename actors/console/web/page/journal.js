// Errors and log lines.

import { $, blank, h, holdsSelection, render } from "./dom.js";
import { clock } from "./format.js";

const MAX_KINDS = 30;

/** The API returns only each task's last few errors, so this keeps any that the user is reading. */
export class Errors {
  #memory; // its `errors` has a note of each kind, oldest first, and each keeps its place

  constructor(memory) {
    this.#memory = memory;
    $("errors").replaceChildren();
  }

  #add() {
    const { errors, status } = this.#memory;
    for (const note of [...status.errors].reverse()) {
      const frames = note.traceback.match(/^ +File .*/gm) ?? note.message;
      const kind = JSON.stringify([note.component, note.fate, note.error_type, frames]);
      if (!errors[kind]?.open) errors[kind] = { ...note, open: false };
    }
    const stale = Object.entries(errors).filter(([, note]) => !note.open);
    stale.sort(([, a], [, b]) => b.at - a.at);
    for (const [kind] of stale.slice(MAX_KINDS)) delete errors[kind];
  }

  draw() {
    if (!holdsSelection($("errors"))) this.#add();
    const rows = Object.entries(this.#memory.errors).reverse().map(([kind, note]) => {
      const ontoggle = ({ target }) => (note.open = target.open);
      return h("details", { key: kind, open: note.open, ontoggle },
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
  #memory;
  #run = null;
  #drawn = null; // the number of the last line that is drawn
  #following = true;
  #size = null;

  constructor(memory) {
    this.#memory = memory;
    $("log").onscroll = window.onresize = () => this.#follow();
  }

  /** Draws the log and scrolls to its end, unless the user has scrolled up or selected text. */
  draw() {
    const [frame, { lines, status }] = [$("log"), this.#memory];
    const last = lines.at(-1)?.number ?? 0;
    this.#follow();
    const isRead = !this.#following || holdsSelection(frame);
    if (this.#run === status.run && (this.#drawn === last || isRead)) return;
    [this.#run, this.#drawn, this.#following, this.#size] = [status.run, last, true, null];
    const rows = lines.map((line) =>
      h("div", { key: line.number, class: "line" },
        h("time", null, clock(line.at)), " ",
        h("b", null, `${line.component}[${line.task}]`), " ", line.text));
    render(frame, rows.length ? rows : blank("Nothing has been printed or logged."));
    this.#follow();
  }

  /** Stays at the end through a change of size. Any other move from the end is the user's. */
  #follow() {
    const frame = $("log");
    const { scrollTop, scrollHeight, clientHeight, clientWidth } = frame;
    const size = [scrollHeight, clientHeight, clientWidth].join();
    if (size === this.#size) this.#following = scrollTop + clientHeight >= scrollHeight - 8;
    else if (this.#following) frame.scrollTop = scrollHeight;
    this.#size = size;
  }
}
