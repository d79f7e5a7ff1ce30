// One sweep: its plot against K, the K slider, and each edit's figures at that K.

import { h, renderToggleGroup } from "./dom.js";
import { formatModelName } from "./format.js";
import { createSweepFigure } from "./study-charts.js";
import {
  PlotPanel, createDefinitions, createEstimateCell, createHeaderRow, createMethodCell, createTable, createTableContainer,
  createWarning, openInExplorer, toScoreColumns,
} from "./study-elements.js";
import { POST_RESULTS } from "./study-post.js";
import { METHOD_LABELS, METRIC_LABELS, findNearestPoint, formatAttribute, formatDirection, getEstimate } from "./study-results.js";
import { KSTAR, getOptions } from "./study-selection.js";

const TOWER_READOUTS = { "held-out": "a probe that never saw these objects", study: "the axis between the class means, with nothing held out" };
const IDENTITY_READOUTS = { "held-out": "a classifier on the tower", study: "the nearest object centroid in the tower" };

// The measured rank nearest to the selection's `k`.
export function resolveRank(sweep, k) {
  return findNearestPoint(sweep.points.filter(({ method }) => method === "swap"), k === KSTAR ? sweep.kstar : Number(k)).rank;
}

export function listPoints(results, encoder, { points, attribute, source, target }) {
  return points.map((point) => ({ ...point, explorerHash: results.getExplorerHash(encoder, { attribute, source, target, ...point }) }));
}

export const getSweepColumns = ({ model, layer, attribute, protocol, source, target }) => ({ model, layer, attribute, protocol, source, target });

export class SweepPanel {
  #plot = new PlotPanel("sweep-plot", "the sweep");
  #notes = h("div", { id: "sweep-notes", className: "notes" }); // above the plot, since they say whether to trust it
  #selectionNotes = h("div", { id: "selection-notes", className: "notes" });
  #slider = h("input", { id: "study-k", type: "range", min: 0, ariaLabel: "K, the number of swapped directions" });
  #rankLabel = h("strong", { id: "study-rank" });
  #measures = h("div", { id: "study-measure", className: "choices", role: "group", ariaLabel: "Measure of the controls" });
  #table = createTableContainer("at-rank", "Each edit at the chosen K");
  #description = h("p", { id: "sweep-about", className: "hint" });

  // `onChange` receives the fields of the selection that changed.
  constructor(results, onChange) {
    Object.assign(this, { results, onChange });
    const kstarButton = h("button", { onclick: () => onChange({ k: KSTAR }) }, "K = k*");
    const rankControl = h("div", { className: "rank-control" }, this.#rankLabel, this.#slider, kstarButton);
    const measureControl = h("div", { className: "field" }, h("span", { className: "hint" }, "Controls show"), this.#measures);
    const controls = h("div", { className: "toolbar" }, rankControl, measureControl);
    this.element = h("section", { id: "study-sweep" }, this.#notes, this.#plot.element, controls, this.#selectionNotes, this.#table, this.#description, createDefinitions());
  }

  show(selection, sweep) {
    const { encoder, attribute, protocol, k } = selection;
    const points = listPoints(this.results, encoder, sweep);
    const rank = resolveRank(sweep, k);
    const metrics = Object.keys(METRIC_LABELS).filter((metric) => getEstimate(points[0], metric));
    const measure = metrics.includes(selection.measure) ? selection.measure : metrics[0];
    const measureLabels = getOptions(this.results, attribute).measure;
    this.#notes.replaceChildren(...sweep.notes.map((note) => createWarning(note)));
    const notes = [];
    if (k !== KSTAR && Number(k) !== rank) notes.push(`K = ${k} was not measured here. The nearest measured K is ${rank}.`);
    if (measure !== selection.measure) notes.push(`${METRIC_LABELS[selection.measure]} was not measured here, so the controls show ${METRIC_LABELS[measure]?.toLowerCase() ?? "nothing"}.`);
    this.#selectionNotes.replaceChildren(...notes.map((note) => createWarning(note)));
    renderToggleGroup(this.#measures, measureLabels, selection.measure, (value) => this.onChange({ measure: value }));

    const postPoints = (protocol === "study" && POST_RESULTS[encoder]?.[attribute]?.points) || [];
    const clickEffect = points.some(({ explorerHash }) => explorerHash) ? "open it in the explorer" : "choose its K";
    this.#plot.show({
      name: `sweep-${encoder}-${attribute}-${protocol}`,
      title: `${formatAttribute(attribute)}, ${formatDirection(sweep)}: ${formatModelName(sweep.model)}, layer ${sweep.layer}`,
      sentence: `How much of the gap a swap of K directions closes, and whether the object is still recognised; click a swap's point to ${clickEffect}.`,
      rows: [...points.map((point) => ({ ...getSweepColumns(sweep), ...toScoreColumns(point) })), ...postPoints.map((point) => toScoreColumns({ ...point, method: "the post's swap" }))],
      createFigure: (getColor) => createSweepFigure(getColor, { ...sweep, points }, { measure, rank, postPoints }),
      onClick: (index) => this.#handleClick(points[index]),
    });
    this.#showSlider(sweep.likeness.ranks, rank);
    this.#showTable(points, metrics, rank);
    this.#description.textContent = describeSweep(sweep, this.results.getReport(selection), points);
  }

  #handleClick(point) {
    if (point?.method === "swap") this.onChange({ k: point.rank });
    if (point?.explorerHash) openInExplorer(point.explorerHash);
  }

  // The slider's value is an index, so that K rests only on measured ranks.
  #showSlider(ranks, rank) {
    Object.assign(this.#slider, { max: ranks.length - 1, value: ranks.indexOf(rank), ariaValueText: `K = ${rank}` });
    this.#slider.oninput = () => this.onChange({ k: ranks[this.#slider.valueAsNumber] });
    this.#rankLabel.textContent = `K = ${rank}`;
  }

  #showTable(points, metrics, rank) {
    const pointsByMethod = Object.groupBy(points, ({ method }) => method);
    const rows = Object.entries(METHOD_LABELS).flatMap(([method, label]) => {
      if (!pointsByMethod[method]) return [];
      const point = findNearestPoint(pointsByMethod[method], rank); // a control may have fewer ranks than the swap
      return h("tr", {}, createMethodCell(label, point.explorerHash), h("td", {}, String(point.rank)), metrics.map((metric) => createEstimateCell(getEstimate(point, metric))));
    });
    this.#table.replaceChildren(createTable([createHeaderRow(["Edit", "K", ...metrics.map((metric) => METRIC_LABELS[metric])])], rows));
  }
}

function describeSweep(sweep, report, points) {
  const { protocol, kstar, components, fitted_images: fittedCount } = sweep;
  const identity = getEstimate(points[0], "identity");
  const identityReadout = points[0].named ? "the model's own naming of the object" : IDENTITY_READOUTS[protocol];
  return [
    protocol === "held-out"
      ? `k* is ${kstar} of ${components} components on the ${fittedCount} fitting images, which gave the subspace; on all ${report.images} it is ${report.kstar}.`
      : `k* is ${kstar} of ${components} components on all ${fittedCount} images.`,
    `${sweep.edited_images} renders of ${sweep.edited_objects} objects are edited, and the tower is read by ${TOWER_READOUTS[protocol]}.`,
    identity && `Identity is ${identityReadout}, on the ${identity.n} renders where it is right unedited.`,
    points.some(({ method }) => method === "aligned") && "The stars are the aligned swap, whose directions were learned through the frozen language model.",
    "The controls add the difference of the class means, or swap the K largest components or K random directions.",
    protocol === "study" && points.some(({ explorerHash }) => explorerHash) && "The explorer uses the bundle's subspace, which leaves out the held-out objects.",
    "Bands and brackets are 95% intervals over objects.",
  ].filter(Boolean).join(" ");
}
