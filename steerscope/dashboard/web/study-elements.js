// The parts that the study view's panels share.

import { downloadCsv } from "./csv.js";
import { h } from "./dom.js";
import { formatDecimal } from "./format.js";
import { drawChart } from "./plotly-host.js";

const DEFINITIONS = {
  Tower: "the model's image encoder, read by a linear probe at its last layer.",
  Words: "the log-odds of the target's word against the source's, in the model's answer to a question.",
  "Gap closed": "how far an edit moves a readout, from real source images (0) to real target images (1).",
  Swap: "replaces K directions of the tower's activation with the target class's values.",
  "k*": "how many principal components hold 95% of the attribute's squared correlation; the post's choice of K.",
};

export const createHint = (...content) => h("p", { className: "hint" }, ...content);

export const createWarning = (...content) => h("p", { className: "warning" }, ...content);

export const createErrorMessage = (text, onRetry) => h("p", { className: "warning", role: "alert" }, `${text} `, h("button", { onclick: onRetry }, "Retry"));

export function createDefinitions() {
  const items = Object.entries(DEFINITIONS).map(([term, text]) => h("div", {}, h("dt", {}, `${term}: `), h("dd", {}, text)));
  return h("dl", { className: "definitions" }, items);
}

export const formatInterval = ({ low, high }) => `[${formatDecimal(low)}, ${formatDecimal(high)}]`;

export const formatRange = (values) => [...new Set([Math.min(...values), Math.max(...values)].map(formatDecimal))].join(" to ");

export function createEstimateCell(estimate, ...extras) {
  if (!estimate) return createMissingCell();
  const interval = h("span", { className: "hint interval" }, ` ${formatInterval(estimate)}`);
  return h("td", { title: `n = ${estimate.n}` }, formatDecimal(estimate.value), interval, ...extras);
}

export const createMissingCell = (colSpan = 1, text = "not measured") => h("td", { className: "hint", colSpan }, text);

export const createHeaderRow = (titles) => h("tr", {}, titles.map((title) => h("th", { scope: "col" }, title)));

// On a narrow screen the table scrolls sideways, so its container takes the focus.
export const createTableContainer = (id, ariaLabel) => h("div", { id, className: "study-table", role: "group", tabIndex: 0, ariaLabel });

export const createTable = (headerRows, bodyRows) => h("table", {}, h("thead", {}, headerRows), h("tbody", {}, bodyRows));

// `getFile()` returns `{ name, rows }`.
export function createCsvButton(subject, getFile) {
  const onclick = () => {
    const { name, rows } = getFile();
    downloadCsv(name, rows);
  };
  return h("button", { className: "csv", ariaLabel: `CSV of ${subject}`, onclick }, "CSV");
}

// Flattens `{ name: estimate }` into CSV columns.
export function toEstimateColumns(estimates) {
  const toEntries = ([name, estimate]) => ["value", "low", "high", "n"].map((field) => [field === "value" ? name : `${name}_${field}`, estimate?.[field]]);
  return Object.fromEntries(Object.entries(estimates).flatMap(toEntries));
}

export const toScoreColumns = ({ method, rank, gap, words, named, identity }) => ({
  method,
  rank,
  ...toEstimateColumns({ tower_gap: gap, word_gap: words, identity_by_naming: named, identity_by_tower: identity }),
});

// A chart with its title, its CSV button and the sentence under it.
export class PlotPanel {
  #title = h("h3");
  #chart = h("div", { className: "chart" });
  #sentence = h("p", { className: "sentence" });
  #file = null;

  constructor(id, subject) {
    const heading = h("div", { className: "heading" }, this.#title, createCsvButton(subject, () => this.#file));
    this.element = h("div", { id, className: "plot" }, heading, this.#chart, this.#sentence);
  }

  show({ name, title, sentence, rows, createFigure, onClick }) {
    this.#file = { name, rows };
    this.#title.textContent = title;
    this.#sentence.textContent = sentence;
    drawChart(this.#chart, { name, description: title, createFigure, onClick });
  }
}

let lastOpener = null;

// Shows the row's method, with a button that opens its swap if `explorerHash` is not null.
export function createMethodCell(label, explorerHash) {
  const onclick = () => openInExplorer(explorerHash);
  const button = explorerHash && h("button", { className: "link", ariaLabel: `Open ${label} in the explorer`, onclick }, "Open");
  return h("th", { scope: "row" }, `${label} `, button);
}

export function openInExplorer(explorerHash) {
  lastOpener = document.activeElement;
  location.hash = explorerHash;
}

// Back from the explorer returns the focus to the control that opened it.
export function restoreOpenerFocus() {
  lastOpener?.focus({ preventScroll: true });
  lastOpener = null;
}
