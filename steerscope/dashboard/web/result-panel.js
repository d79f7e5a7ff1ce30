// The two captions and the probe's readings. A result is dimmed as soon as it no longer matches the controls.

import { createWordNode, createWordNodes } from "./caption-words.js";
import { $, h } from "./dom.js";
import { bindArrowKeys, focusPanel } from "./focus.js";
import { splitWords } from "./format.js";
import { PinnedResult } from "./pinned-result.js";
import { createWordTable, listProbeTables, renderTable } from "./probe-tables.js";

const SIDES = ["unedited", "steered"];

export class ResultPanel {
  #displayed = null; // the `{ edits, response }` whose probe readings are shown
  #isStoredResult = false;

  constructor(state) {
    this.state = state;
    this.pinned = new PinnedResult(state, () => this.#renderReadings());
    for (const side of SIDES) bindArrowKeys($(`caption-${side}`));
    // The map and the neuron list are below the result, so a bar repeats it once it has scrolled away.
    $("result-bar").onclick = () => focusPanel($("captions-panel"));
    addEventListener("scroll", () => ($("result-bar").hidden = $("caption-steered").getBoundingClientRect().top >= 0), { passive: true });
  }

  clear() {
    this.#displayed = null;
    for (const id of ["caption-unedited", "caption-steered", "result-bar-caption"]) $(id).replaceChildren();
    $("result-bar").firstElementChild.src = this.state.panels.image.currentImage.url;
    this.#renderReadings();
  }

  showPending() {
    this.#isStoredResult = false;
    $("failure").hidden = true;
    this.#setStatus("pending", "Running…");
  }

  showModelStatus(status) {
    if (status?.state === "failed") {
      Object.assign($("failure"), { textContent: status.message, hidden: false });
      if (!this.#isStoredResult) this.showError(status.message);
    } else if (!this.#isStoredResult && !this.state.run.response) {
      this.#setStatus("pending", `Waiting: ${status?.message ?? "starting"}…`);
    }
  }

  showError(message) {
    this.clear();
    Object.assign($("failure"), { textContent: message, hidden: false });
    $("result-bar-caption").textContent = message;
    this.#setStatus("failed", "");
  }

  showIdle() {
    this.#setStatus("idle", "Press Ask to run the model. Each run uses your ZeroGPU quota.");
  }

  // It stays until the model has completed its own result.
  showStoredResult(preset) {
    this.showResult(preset, true);
    this.#isStoredResult = true;
    this.#setStatus("stored", "As computed when the bundle was built");
  }

  showResult(response, isDone) {
    if (this.#isStoredResult && !isDone) return;
    const { result } = response;
    for (const side of SIDES) this.#showCaption(side, result[side], isDone);
    $("result-bar-caption").replaceChildren(...createWordNodes(result.steered.words));
    this.#isStoredResult = false;
    if (!isDone) return this.#setStatus("streaming", "Writing…");
    this.#displayed = { edits: this.state.run.request.edits, response };
    this.#renderReadings();
    this.state.panels.examples.showResult(result);
    $("announcement").textContent = `The model says: ${result.steered.caption}`;
    this.#setStatus("done", this.#summarizeResult(result));
  }

  #showCaption(side, { words, complete }, isDone) {
    const { edits, words: goalWords } = this.state.run.request;
    const targetWords = [...goalWords, edits[0]?.target ?? ""].flatMap(splitWords);
    const createButton = (word, index) => {
      const isTarget = splitWords(word[0]).some((part) => targetWords.includes(part));
      const onclick = ({ currentTarget }) => currentTarget.ariaDisabled === "false" && this.state.panels.analysis.open({ explain: { side, word: index } });
      return h("button", { className: `word ${isTarget ? "aimed" : ""}`, onclick }, createWordNode(word));
    };
    $(`caption-${side}`).replaceChildren(...words.flatMap((word, index) => [createButton(word, index), " "]));
    if (isDone && !complete) $(`caption-${side}`).append(h("span", { className: "hint", title: "Cut at the token limit" }, "…"));
  }

  #summarizeResult({ unedited, steered }) {
    const comparison = unedited.caption === steered.caption ? "The words did not change" : "Changes are marked";
    return `${this.#displayed.edits.length ? comparison : "No edits yet"}. Click a word for its causes.`;
  }

  #setStatus(status, message) {
    $("steerscope").dataset.result = status;
    $("activity").textContent = message;
    $("keep").disabled = $("pin").disabled = status !== "done";
    // A word stays focusable, so that a new request does not drop the focus.
    for (const word of $("captions-panel").querySelectorAll(".word")) word.ariaDisabled = !["done", "stored"].includes(status);
  }

  #renderReadings() {
    const { edits, response } = this.#displayed ?? {};
    const render = (table) => renderTable(table, this.pinned.tables);
    const [firstTable, ...otherTables] = response ? listProbeTables(this.state.overview, edits, response).map(render) : [];
    const unreadNames = response?.result.unedited.unlike.filter((name) => name in this.state.overview.attributes) ?? [];
    const domains = [...new Set(unreadNames.map((name) => this.state.overview.attributes[name].fittedOn))].join(" and ");
    const message = `No reading of ${unreadNames.join(", ")}: this image is unlike the ${domains} that those probes were fitted on.`;
    const note = unreadNames.length > 0 && h("p", { id: "invalid-probes", className: "hint" }, message);
    const isNoteFirst = !firstTable || edits.some(({ attribute }) => unreadNames.includes(attribute));
    const placeholder = response && !firstTable && !note && "This bundle has no probes.";
    $("probe").replaceChildren(...[isNoteFirst && note, firstTable, placeholder].filter(Boolean));
    $("other-probe-tables").replaceChildren(...[...otherTables, !isNoteFirst && note].filter(Boolean));
    $("other-probes").hidden = !$("other-probe-tables").hasChildNodes();
    $("next-word").replaceChildren(...(response?.words ? [render(createWordTable(response.words))] : []));
  }
}
