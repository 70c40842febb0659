// Pause, resume, rebalance, savepoint and kill.

import * as api from "./api.js";
import { $, h, notice, render } from "./dom.js";
import { fullName, plural } from "./format.js";
import { isOver } from "./summary.js";

const dialog = $("dialog");
$("dialog-cancel").onclick = () => dialog.close();

export class Actions {
  #name;
  #changed;
  #status = null;
  #closed = false;
  #asked = null; // the question that the dialog shows

  /** `changed` is called with the topology's state after each action. */
  constructor(name, changed) {
    [this.#name, this.#changed] = [name, changed];
    $("pause").onclick = () => this.#pause();
    $("rebalance").onclick = () => this.#ask(rebalance(this.#status));
    $("savepoint").onclick = () => this.#ask(savepoint());
    $("kill").onclick = () => this.#ask(kill(this.#status));
    this.#tell(null);
  }

  update(status) {
    this.#status = status;
    render($("pause"), status.state === "paused" ? "Resume" : "Pause");
    for (const id of ["pause", "rebalance", "savepoint"]) $(id).disabled = isOver(status);
    // A topology that has ended keeps its name until it is killed.
    render($("kill"), isOver(status) ? "Remove…" : "Kill…");
    $("kill").disabled = Boolean(status.removed);
  }

  close() {
    this.#closed = true;
    dialog.close();
  }

  #tell(outcome) {
    if (this.#closed) return;
    const dismiss = h("button", { onclick: () => this.#tell(null) }, "Dismiss");
    outcome?.children.push(dismiss);
    render($("outcome"), outcome);
  }

  async #pause() {
    const action = this.#status.state === "paused" ? "activate" : "deactivate";
    this.#tell(null);
    try {
      this.#changed((await api.act(this.#name, action)).state, action);
    } catch (error) {
      this.#tell(notice("bad", "Refused", error.message));
    }
  }

  #ask(question) {
    const { action, title, verb, body, read, done } = (this.#asked = question);
    const confirm = $("dialog-confirm");
    let working = false;
    const show = (error) => {
      render(confirm, working ? "Working…" : verb);
      confirm.setAttribute("aria-disabled", working); // `disabled` would drop the focus
      render($("dialog-cancel"), working ? "Close" : "Cancel");
      render($("dialog-error"), error);
    };
    const isShown = () => dialog.open && this.#asked === question && !this.#closed;
    render($("dialog-title"), title);
    $("dialog-body").replaceChildren(); // or the text typed last time would remain
    render($("dialog-body"), body);
    confirm.className = action === "kill" ? "primary danger" : "primary";
    show(null);
    $("dialog-form").onsubmit = async (event) => {
      event.preventDefault();
      if (working) return;
      try {
        const given = read(new FormData(event.target));
        working = true;
        show(null);
        const { state } = await api.act(this.#name, action, given);
        if (isShown()) dialog.close();
        this.#tell(done && notice("good", "Done", done(given)));
        this.#changed(state, action);
      } catch (error) {
        working = false;
        if (isShown()) show(error.message);
        else this.#tell(notice("bad", "Refused", error.message));
      }
    };
    dialog.showModal();
  }
}

const about = (text) => h("p", { class: "quiet" }, text);

function rebalance({ steps }) {
  const field = (step, at) =>
    h("label", { class: "count" }, h("span", null, fullName(step)),
      h("input", { type: "number", name: at, min: 1, required: true, value: step.tasks.length }));
  return {
    action: "rebalance",
    title: "Change the number of tasks",
    verb: "Rebalance",
    body: [about("Tuples stop while every task reopens with the new counts."), steps.map(field)],
    read(form) {
      const changed = steps
        .map((step, at) => [step.name, Number(form.get(at))])
        .filter(([, count], at) => count !== steps[at].tasks.length);
      if (!changed.length) throw new Error("Change at least one count.");
      return { tasks: Object.fromEntries(changed) };
    },
    done: ({ tasks }) => Object.entries(tasks)
      .map(([name, count]) => `${name} now has ${plural(count, "task")}.`).join(" "),
  };
}

function savepoint() {
  return {
    action: "savepoint",
    title: "Take a savepoint",
    verb: "Save",
    body: [
      about("It takes a checkpoint, and copies it for restore_from=. The topology runs on."),
      h("label", null, "A new folder on the cluster, or a URL",
        h("input", { name: "path", required: true, autocomplete: "off", spellcheck: "false" })),
    ],
    read: (form) => ({ path: form.get("path").trim() }),
    done: ({ path }) => `The savepoint is at ${path}`,
  };
}

function kill(status) {
  const verb = isOver(status) ? "Remove" : "Kill";
  const drain = h("label", { class: "check" },
    h("input", { type: "checkbox", name: "drain", checked: true }),
    "Drain first: finish the tuples in flight");
  return {
    action: "kill",
    title: `${verb} “${status.name}”?`,
    verb,
    body: isOver(status)
      ? about("This frees its name, and discards its figures, errors and log.")
      : [about("It ends, and leaves the cluster. This cannot be undone."), drain],
    read: (form) => ({ drain: form.has("drain") }),
  };
}
