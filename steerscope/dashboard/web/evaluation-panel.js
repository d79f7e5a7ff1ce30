// The current edits on a set of gallery images: a summary with intervals, and each image's captions.

import { createWordNodes } from "./caption-words.js";
import { $, h, revealElement, setNotice } from "./dom.js";
import { focusPanel } from "./focus.js";
import { formatCount, formatDecimal, formatPercent } from "./format.js";
import { readSession, writeSession } from "./session.js";

const SUMMARY_COLUMNS = { before: "Before", after: "After", random: "Random edit", change_over_random: "After − random" };
const SUMMARY_NOTE = "Brackets are 95% intervals over the images. The random edit has the same norm on each patch.";

export class EvaluationPanel {
  // `{ images, description }` with its `result` or `error`, or null while closed. It outlives a change of the edits.
  #evaluation = readSession("evaluation");
  #progress = null; // a <progress> while it runs

  constructor(state) {
    this.state = state;
    $("evaluate-again").onclick = () => this.start(this.#evaluation.images);
    $("close-evaluation").onclick = () => (this.#progress ? state.runModel() : this.#setEvaluation(null));
    $("evaluation-csv").onclick = () => {
      const href = `data:text/csv;charset=utf-8,${encodeURIComponent(this.#evaluation.result.csv)}`;
      h("a", { download: "steerscope-evaluation.csv", href }).click();
    };
    this.#render();
  }

  start(images) {
    const { state } = this;
    if (!state.run.request.edits.length) return setNotice("There are no edits to run: add one first.");
    state.run.requestAnalysis({ evaluate: images });
    this.#progress = h("progress", { ariaLabel: "Images done" });
    this.#setEvaluation({ images, description: `${state.describeEdits().join("; ")}. Prompt: ${state.run.request.prompt}` });
    focusPanel($("evaluation"));
  }

  stop() {
    if (this.#progress) this.#finish({ error: "It was stopped before the last image." });
  }

  showMessage({ evaluated: fraction, evaluation: result, error, done }) {
    if (!this.#progress) return;
    if (done) this.#finish({ result, error });
    else if (fraction) this.#progress.value = fraction;
  }

  #finish(outcome) {
    this.#progress = null;
    this.#setEvaluation({ ...this.#evaluation, ...outcome });
    if ($("evaluation").contains(document.activeElement)) revealElement($("evaluation"));
  }

  #setEvaluation(evaluation) {
    this.#evaluation = evaluation;
    writeSession("evaluation", evaluation?.result ? evaluation : null);
    this.#render();
  }

  #render() {
    $("evaluation").hidden = !this.#evaluation;
    if (!this.#evaluation) return;
    const { images, description, result, error } = this.#evaluation;
    const isSampled = result && result.rows.length < images.length;
    $("evaluation-title").textContent = `The edits on ${isSampled ? `a random ${result.rows.length} of ` : ""}${formatCount(images.length, "image")}`;
    $("evaluation-about").textContent = description;
    $("evaluation-csv").hidden = !result;
    $("evaluate-again").hidden = Boolean(this.#progress);
    $("close-evaluation").ariaLabel = this.#progress ? "Stop the evaluation" : "Close the evaluation";
    if (!result) return $("evaluation-body").replaceChildren(this.#progress ?? h("p", { className: "warning" }, error));
    $("evaluation-body").replaceChildren(
      createTable("evaluation-summary", "Summary", ["Measure", "Images", ...Object.values(SUMMARY_COLUMNS)], result.summary.map(createSummaryRow)),
      h("p", { className: "hint" }, SUMMARY_NOTE),
      createTable("evaluation-rows", "Captions", ["Image", "Before", "After", "Random edit"], result.rows.map((row) => this.#createImageRow(row))),
    );
  }

  #createImageRow({ image: index, error, unedited, steered, random }) {
    const { url, name } = this.state.overview.gallery[index];
    const button = h("button", { title: "Work on this image", onclick: () => this.state.selectImage(index) }, h("img", { src: url, alt: name }));
    const createCell = (className, ...content) => h("td", { className }, ...content);
    const cells = error
      ? [h("td", { colSpan: 3 }, error)]
      : [createCell("unedited", createWordNodes(unedited)), createCell("steered", createWordNodes(steered)), createCell("", random)];
    return h("tr", {}, h("th", { scope: "row" }, button), cells);
  }
}

// It scrolls by itself on a narrow screen, so it takes the focus.
function createTable(id, ariaLabel, columns, rows) {
  const header = h("tr", {}, columns.map((column) => h("th", { scope: "col" }, column)));
  return h("div", { id, role: "group", ariaLabel, tabIndex: 0 }, h("table", {}, h("thead", {}, header), h("tbody", {}, rows)));
}

function createSummaryRow({ label, unit, ...estimates }) {
  const formatFraction = (fraction) => (fraction === 0 ? "0%" : (fraction < 0 ? "-" : "") + formatPercent(Math.abs(fraction)));
  const formatNumber = unit === "score" ? formatDecimal : formatFraction;
  const createCell = (name) => {
    const { value, low, high } = estimates[name];
    return h("td", {}, formatNumber(value), low !== null && h("span", { className: "hint" }, ` [${formatNumber(low)}, ${formatNumber(high)}]`));
  };
  return h("tr", {}, h("th", { scope: "row" }, label), h("td", {}, String(estimates.before.n)), Object.keys(SUMMARY_COLUMNS).map(createCell));
}
