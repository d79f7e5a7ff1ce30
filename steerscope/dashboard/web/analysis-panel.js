// The panel under the result: a strength sweep, or the explanation of a word.

import { drawSweep } from "./chart.js";
import { $, h, revealElement } from "./dom.js";
import { isScale } from "./edit-groups.js";
import { focusPanel } from "./focus.js";
import { formatDecimal, formatPercent } from "./format.js";
import { readSession, writeSession } from "./session.js";

export class AnalysisPanel {
  // `{ query, key, response }`, or null while closed. `query` is `{ sweep: neuron }` or `{ explain: { side, word } }`,
  // and `key` has the parts of the request on which the response depends.
  #analysis = readSession("analysis");
  #opener = null;
  #sweepChart = null;

  constructor(state, neuronList) {
    Object.assign(this, { state, neuronList });
    $("close-depth").onclick = () => {
      this.#opener?.focus();
      this.close();
    };
  }

  // What the next request must ask for.
  get pendingQuery() {
    return this.#analysis && !this.#analysis.response ? this.#analysis.query : null;
  }

  open(query) {
    this.#opener = document.activeElement;
    this.state.run.requestAnalysis(query);
    this.#setAnalysis({ query, key: this.#computeKey(query) });
    focusPanel($("depth"));
  }

  close() {
    this.#setAnalysis(null);
  }

  // A sweep lasts as long as its clamp, and runs again if anything but that clamp's strength changes.
  showRequest() {
    if (!this.#analysis) return;
    const { query, key } = this.#analysis;
    const newKey = this.#computeKey(query);
    if (newKey !== key) this.#setAnalysis(this.#findSweptClamp(query) ? { query, key: newKey } : null);
    else if ($("swept")) this.#markChosenStrength();
    else this.#render();
  }

  showResponse({ sweep, explain, error, result }) {
    if (!this.pendingQuery) return;
    this.#setAnalysis({ ...this.#analysis, response: { sweep, explain, error, uneditedCaption: result?.unedited.caption } });
    if (error) this.#analysis.key = null; // so that the next request tries again
    if ($("depth").contains(document.activeElement)) revealElement($("depth"));
  }

  #findSweptClamp({ sweep }) {
    return this.state.run.request.edits.findLast((edit) => isSweptClamp(edit, sweep));
  }

  #computeKey({ sweep }) {
    const { edits, prompt } = this.state.run.request;
    const fixedEdits = edits.map((edit) => (isSweptClamp(edit, sweep) ? { ...edit, strength: null } : edit));
    return JSON.stringify([this.state.panels.image.currentImage.reference, fixedEdits, prompt]);
  }

  #setAnalysis(analysis) {
    this.#analysis = analysis;
    writeSession("analysis", analysis?.response && !analysis.response.error ? analysis : null);
    this.#render();
  }

  #render() {
    const { query, response } = this.#analysis ?? {};
    $("depth").hidden = !query;
    $("depth").ariaBusy = !response;
    if (!query) return $("depth-body").replaceChildren();
    $("depth-title").replaceChildren(...(query.explain ? ["What drove this word?"] : [this.neuronList.createLabel(query.sweep), " at each strength"]));
    if (!response) $("depth-body").replaceChildren(h("p", { className: "hint" }, "Running…"));
    else if (response.error) $("depth-body").replaceChildren(h("p", { className: "warning" }, response.error));
    else if (query.explain) this.#showExplanation(response.explain);
    else this.#showSweep(response.sweep);
  }

  #chooseStrength(strength) {
    this.state.panels.clampList.setStrength(this.#analysis.query.sweep, strength);
  }

  #showSweep(steps) {
    const createRow = ([strength, caption]) => {
      const button = h("button", { value: strength, ariaLabel: `Use strength ${strength}`, onclick: () => this.#chooseStrength(strength) }, String(strength));
      return h("li", {}, button, h("span", {}, caption));
    };
    this.#sweepChart = h("div", { id: "sweep-chart" });
    $("depth-body").replaceChildren(h("ul", { id: "swept" }, steps.map(createRow)), this.#sweepChart);
    this.#markChosenStrength();
  }

  #markChosenStrength() {
    const { query, response } = this.#analysis;
    const chosenStrength = this.#findSweptClamp(query)?.strength;
    for (const button of $("swept").querySelectorAll("button")) button.ariaPressed = Number(button.value) === chosenStrength;
    const onSelect = (strength) => this.#chooseStrength(strength);
    drawSweep(this.#sweepChart, response.sweep, { uneditedCaption: response.uneditedCaption, chosenStrength, onSelect });
  }

  #showExplanation(explanation) {
    const { word, probability, causes, probability_without, caption_without } = explanation;
    $("depth-title").replaceChildren(`What drove “${word}”?`);
    if (!causes.length) return $("depth-body").replaceChildren(h("p", {}, "No edit and no neuron raises this word."));
    const createCells = (tag, ...texts) => texts.map((text) => h(tag, { className: "number" }, text));
    const describeCause = ({ id, edit, group }) => {
      if (group.length) return h("strong", {}, `Your edit of ${group.length} neurons`);
      if (id === null) return h("strong", {}, `Your swap of ${edit.attribute} to ${edit.target}`);
      return [edit && h("strong", {}, "factor" in edit ? `Your scale by ${edit.factor} on ` : `Your clamp at ${edit.strength} on `), this.neuronList.createButton(id)];
    };
    const createRow = (cause) => {
      const note = cause.necessary && h("div", { className: "hint" }, `Without it, the caption has no “${word}”.`);
      const effects = createCells("td", formatDecimal(cause.predicted), formatDecimal(cause.measured));
      return h("tr", {}, h("td", {}, describeCause(cause), note), effects);
    };
    const header = h("tr", {}, h("th", {}, "Change in its log-odds without"), createCells("th", "predicted", "measured"));
    const { side } = this.#analysis.query.explain;
    const probabilityChange = `from ${formatPercent(probability)} to ${formatPercent(probability_without)}`;
    const captionIntro = side === "unedited" ? "the unedited image's caption is" : "the model says";
    const buttonLabel = causes.some(({ edit }) => edit) ? "Remove these edits and switch the neurons off" : "Switch them off";
    $("depth-body").replaceChildren(
      h("table", { id: "causes" }, header, causes.map(createRow)),
      h(
        "div",
        { id: "without" },
        h("p", {}, `Without all ${causes.length}, its probability after the same words goes ${probabilityChange}, and ${captionIntro}:`),
        h("blockquote", {}, caption_without),
        h("button", { onclick: () => this.state.removeCauses(explanation, side) }, buttonLabel),
        h("p", { className: "hint" }, "Measured: the model ran without that cause, after the same preceding words. Predicted: from the gradient, which misleads for a strong edit."),
      ),
    );
  }
}

const isSweptClamp = (edit, neuron) => neuron !== undefined && edit.neuron === neuron && !isScale(edit);
