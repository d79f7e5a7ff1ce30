// Undo and Redo. A step holds the earlier edits, and whatever else changed with them, as an example's image does.

import { $ } from "./dom.js";
import { readSession, writeSession } from "./session.js";
import { isEqual } from "./values.js";

const MAX_STEPS = 50;
const OPTIONAL_FIELDS = ["image", "neuron", "prompt"];

const pickFields = (snapshot, names) => Object.fromEntries(names.map((name) => [name, snapshot[name]]));

export class UndoStack {
  #steps = readSession("undo") ?? { undo: [], redo: [] };
  #isRestoring = false;

  // `restoreFields(step)` resolves to the snapshot that it replaced, or to null if it failed.
  constructor(restoreFields) {
    this.restoreFields = restoreFields;
    $("undo").onclick = () => this.#applyStep("undo", "redo");
    $("redo").onclick = () => this.#applyStep("redo", "undo");
    addEventListener("keydown", (event) => {
      const isShortcut = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "z";
      const isCaptured = event.target.matches?.("input:not([type=range])") || document.querySelector("dialog[open]");
      if (!isShortcut || isCaptured || $("explorer").hidden) return;
      event.preventDefault();
      $(event.shiftKey ? "redo" : "undo").click();
    });
    this.#commitSteps();
  }

  recordChange(previous, current) {
    if (isEqual(previous.edits, current.edits)) return;
    const step = pickFields(previous, ["edits", "rows", ...OPTIONAL_FIELDS.filter((name) => previous[name] !== current[name])]);
    this.#steps = { undo: [...this.#steps.undo, step].slice(-MAX_STEPS), redo: [] };
    this.#commitSteps();
  }

  async #applyStep(source, destination) {
    if (this.#isRestoring) return;
    const step = this.#steps[source].at(-1);
    this.#isRestoring = true;
    const replaced = await this.restoreFields(step).finally(() => (this.#isRestoring = false));
    if (!replaced) return;
    this.#steps[source] = this.#steps[source].filter((other) => other !== step);
    this.#steps[destination].push(pickFields(replaced, Object.keys(step)));
    this.#commitSteps();
  }

  #commitSteps() {
    for (const [name, steps] of Object.entries(this.#steps)) $(name).disabled = !steps.length;
    writeSession("undo", this.#steps);
  }
}
