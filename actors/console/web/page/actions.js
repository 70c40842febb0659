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
  #redraw = null; // draws the question that the dialog shows
  #doubt = null; // says whether a status proves that an action with no answer was carried out

  /** `changed` is called after each action, with the topology's state if the answer came. */
  constructor(name, changed) {
    [this.#name, this.#changed] = [name, changed];
    $("pause").onclick = () => this.#pause();
    $("rebalance").onclick = () => this.#ask(rebalance);
    $("savepoint").onclick = () => this.#ask(savepoint);
    $("kill").onclick = () => this.#ask(kill);
    this.#tell(null);
  }

  update(status, isReachable) {
    if (this.#status && status.run !== this.#status.run) {
      dialog.close(); // the question and the outcome were about another run
      this.#tell(null);
    }
    this.#status = status;
    render($("pause"), status.state === "paused" ? "Resume" : "Pause");
    for (const id of ["pause", "rebalance", "savepoint"]) {
      $(id).disabled = isOver(status) || !isReachable;
    }
    // A topology that has ended keeps its name until it is killed.
    render($("kill"), isOver(status) ? "Remove…" : "Kill…");
    $("kill").disabled = !isReachable;
    if (this.#doubt?.(status)) this.#tell(null);
    if (dialog.open) this.#redraw();
  }

  close() {
    this.#closed = true;
    dialog.close();
  }

  #tell(outcome) {
    if (this.#closed) return;
    this.#doubt = null;
    const dismiss = h("button", { onclick: () => this.#tell(null) }, "Dismiss");
    outcome?.children.push(dismiss);
    render($("outcome"), outcome);
  }

  /** Sends an action, and shows its outcome. Throws only if it was certainly refused. */
  async #send({ action, done, isDone, check }, given) {
    this.#tell(null);
    try {
      const answer = await api.act(this.#name, action, given);
      this.#tell(done && notice("good", "Done", done(given, answer)));
      this.#changed(answer.state);
    } catch (error) {
      if (!error.isUncertain) throw error;
      this.#tell(notice("plain", "No answer", "The request may have been carried out. ",
        check?.(given) ?? "The page will show it if so."));
      this.#doubt = (status) => isDone?.(status, given);
      this.#changed(null);
    }
  }

  #refused(error) {
    this.#tell(notice("bad", "Refused", error.message));
  }

  #pause() {
    const [action, wanted] =
      this.#status.state === "paused" ? ["activate", "running"] : ["deactivate", "paused"];
    this.#send({ action, isDone: ({ state }) => state === wanted }, {})
      .catch((error) => this.#refused(error));
  }

  /** Opens the dialog. `pose` makes its question from a status, and does so again for each. */
  #ask(pose) {
    const confirm = $("dialog-confirm");
    let [question, working, refusal] = [null, false, null];
    const redraw = (this.#redraw = () => {
      if (!working) question = pose(this.#status);
      render($("dialog-title"), question.title);
      render($("dialog-body"), question.body);
      render(confirm, working ? "Working…" : question.verb);
      confirm.className = question.action === "kill" ? "primary danger" : "primary";
      confirm.setAttribute("aria-disabled", working); // `disabled` would drop the focus
      render($("dialog-cancel"), working ? "Close" : "Cancel");
      render($("dialog-error"), refusal);
    });
    const isShown = () => dialog.open && this.#redraw === redraw && !this.#closed;
    $("dialog-body").replaceChildren(); // or the text typed last time would remain
    redraw();
    $("dialog-form").onsubmit = async (event) => {
      event.preventDefault();
      if (working) return;
      try {
        const given = question.read(new FormData(event.target));
        [working, refusal] = [true, null];
        redraw();
        await this.#send(question, given);
        if (isShown()) dialog.close();
      } catch (error) {
        [working, refusal] = [false, error.message];
        if (isShown()) redraw();
        else this.#refused(error);
      }
    };
    dialog.showModal();
  }
}

const about = (text) => h("p", { class: "quiet" }, text);

function rebalance({ steps }) {
  // An input shows its `value` attribute, and so the current count, until the user edits it.
  const field = (step, at) =>
    h("label", { class: "count" }, h("span", null, fullName(step)),
      h("span", { class: "quiet" }, `has ${step.tasks.length}`),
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
    isDone: (status, { tasks }) =>
      status.steps.every(({ name, tasks: { length } }) =>
        !Object.hasOwn(tasks, name) || tasks[name] === length),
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
    done: (_, { path }) => `The savepoint is at ${path}`,
    check: ({ path }) => `See whether ${path} holds a savepoint.`,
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
      ? about("This takes it off the cluster, and frees its name.")
      : [about("It ends, and leaves the cluster. This cannot be undone."), drain],
    read: (form) => ({ drain: form.has("drain") }),
    isDone: isOver,
  };
}
