// The bundle's evaluations of its aligned bases: the opening plots, and the table of one direction's controls.

import { h } from "./dom.js";
import { formatDecimal, formatModelName } from "./format.js";
import { createWallFigure } from "./study-charts.js";
import {
  PlotPanel, createCsvButton, createDefinitions, createEstimateCell, createHeaderRow, createHint, createMethodCell, createTable, createTableContainer,
  createWarning, formatRange, openInExplorer, toEstimateColumns, toScoreColumns,
} from "./study-elements.js";
import { POST_URL } from "./study-post.js";
import { METHOD_LABELS, METRIC_LABELS, formatAttribute, formatDirection } from "./study-results.js";

// The columns of an evaluation, each with the range that docs/aligned-bases.md sets as its target.
const COLUMNS = [
  { title: METRIC_LABELS.gap, target: "0.7 or more", range: [0.7, Infinity], getEstimate: (row) => row.gap },
  { title: METRIC_LABELS.words, target: "0.8 to 1.2", range: [0.8, 1.2], getEstimate: (row) => row.words },
  { title: METRIC_LABELS.identity, target: "0.9 or more", range: [0.9, Infinity], getEstimate: (row) => row.named },
  { title: "Swap to its own class", target: "within 0.15", range: [-0.15, 0.15], getEstimate: (row) => row.own_class },
  { title: "Other attribute's words", target: "within 0.2", range: [-0.2, 0.2], getEstimate: findLargestSideEffect },
  { title: "Captions changed", target: "0.7 or more", range: [0.7, Infinity], getEstimate: (row) => row.captions },
];

function findLargestSideEffect({ others }) {
  return Object.values(others).filter(Boolean).sort((first, second) => second.value - first.value)[0];
}

function isMissed(row, { range: [low, high], getEstimate }) {
  const estimate = getEstimate(row);
  return Boolean(estimate) && (estimate.value < low || estimate.value > high);
}

export function createWallSection(results) {
  const { bundle, evaluations } = results;
  const modelName = formatModelName(bundle.model);
  const introduction = h(
    "p",
    {},
    h("a", { href: POST_URL, target: "_blank", rel: "noreferrer" }, "Sumit Yadav's post"),
    ` found that an edit can move a model's image tower and leave its words behind. We test ${modelName} at layer ${bundle.layer}, on held-out objects.`,
  );
  const section = h("section", { id: "study-wall" }, h("h2", { tabIndex: -1 }, "The wall: when the tower changes, do the words follow?"));
  if (!evaluations.length) {
    const command = h("code", {}, "steerscope align --attribute size --bundle DIRECTORY");
    section.append(createWarning(`Not measured: this bundle has no aligned basis for ${modelName}. To learn and test one, run `, command), createDefinitions());
    return section;
  }
  const plots = [
    createWallPlot(results, "swap", "PCA swap, as in the post", "Swapping the attribute's k* principal components"),
    createWallPlot(results, "aligned", "Aligned swap", "Swapping directions learned through the frozen language model"),
  ];
  const caveat =
    "Whiskers are 95% intervals over objects. Click a bar to open its swap in the explorer. " +
    "A learned basis shows control, not that the model uses those directions by itself; docs/aligned-bases.md has how ours were chosen, and their weaker results on other images.";
  section.append(introduction, h("div", { className: "columns" }, plots), createDefinitions(), ...createMissWarnings(evaluations), createHint(caveat, ...describeUnseenAttributes(results)));
  return section;
}

function createWallPlot(results, method, title, action) {
  const { bundle, evaluations } = results;
  const points = evaluations.filter((row) => row.method === method).map((row) => ({ ...row, explorerHash: results.getExplorerHash(bundle.encoder, row) }));
  const getValues = (metric) => points.flatMap((point) => point[metric]?.value ?? []);
  const formatShare = (metric, readout) => {
    const values = getValues(metric);
    if (!values.length) return `no measurable gap in the ${readout}`;
    return `${formatRange(values)} of the gap in the ${readout}`;
  };
  const followsByDirection = new Set(getValues("words").map((value) => value >= 0.5));
  const verdict = followsByDirection.size === 1 ? `: the words mostly ${followsByDirection.has(true) ? "follow" : "stay"}` : "";
  const bounds = evaluations.filter((row) => ["swap", "aligned"].includes(row.method)).flatMap(({ gap, words }) => [gap, words]).flatMap((estimate) => (estimate ? [estimate.low, estimate.high] : []));
  const panel = new PlotPanel(`wall-${method}`, title);
  panel.element.style.setProperty("--chart-height", `${104 + 46 * points.length}px`);
  panel.show({
    name: `wall-${method}`,
    title: title + verdict,
    sentence: `${action} closes ${formatShare("gap", "tower")}, and ${formatShare("words", "words")}.`,
    rows: points.map((row) => toCsvRow(bundle, row)),
    createFigure: (getColor) => createWallFigure(getColor, points, [Math.min(0, ...bounds) - 0.03, Math.max(1, ...bounds) + 0.03]),
    onClick: (index) => points[index].explorerHash && openInExplorer(points[index].explorerHash),
  });
  return panel.element;
}

function toCsvRow({ model, layer }, row) {
  const { attribute, source, target, own_class, captions } = row;
  const sideEffects = toEstimateColumns({ own_class, other_attribute: findLargestSideEffect(row), captions });
  return { model, layer, attribute, source, target, ...toScoreColumns(row), ...sideEffects };
}

function createMissWarnings(evaluations) {
  const alignedRows = evaluations.filter(({ method }) => method === "aligned");
  const misses = COLUMNS.flatMap((column) => {
    const values = alignedRows.filter((row) => isMissed(row, column)).map((row) => `${formatDecimal(column.getEstimate(row).value)} for ${formatDirection(row)}`);
    return values.length ? `${column.title}: ${values.join(" and ")} (target: ${column.target}).` : [];
  });
  return misses.length ? [createWarning(h("strong", {}, "Where the aligned swap misses. "), misses.join(" "))] : [];
}

function describeUnseenAttributes(results) {
  return results.attributes.flatMap((attribute) => {
    const selection = { encoder: results.bundle.encoder, attribute, protocol: "held-out" };
    const [evaluation] = results.getEvaluations(selection);
    const sweep = results.getSweep(selection);
    const [measurement, point] = evaluation ? [evaluation, evaluation] : [sweep, sweep?.points[0]];
    if (typeof measurement?.words_auc !== "number" || point.words) return [];
    const { source, target, words_auc: auc } = measurement;
    return ` ${formatAttribute(attribute)} has no word gap: unedited, the model's words do not tell ${source} from ${target} (AUC ${formatDecimal(auc)}).`;
  });
}

export class EvaluationTable {
  #title = h("h3");
  #table = createTableContainer("evaluation-table", "The aligned swap and its controls");
  #description = createHint();

  constructor(results) {
    this.results = results;
    const csvButton = createCsvButton("the aligned swap and its controls", () => ({ name: "aligned-controls", rows: this.rows.map((row) => toCsvRow(results.bundle, row)) }));
    this.element = h("section", { id: "study-evaluation" }, h("div", { className: "heading" }, this.#title, csvButton), this.#table, this.#description);
  }

  show(selection) {
    const rows = (this.rows = this.results.getEvaluations(selection));
    this.element.hidden = !rows.length;
    if (!rows.length) return;
    const createRow = (row) => {
      const createCell = (column) => createEstimateCell(column.getEstimate(row), row.method === "aligned" && isMissed(row, column) && h("strong", { className: "miss" }, " missed"));
      const methodCell = createMethodCell(METHOD_LABELS[row.method], this.results.getExplorerHash(selection.encoder, row));
      return h("tr", {}, methodCell, h("td", {}, String(row.rank)), COLUMNS.map(createCell));
    };
    const targetRow = h("tr", {}, h("th", { scope: "row", className: "hint" }, "Aligned swap's target"), h("td"), COLUMNS.map(({ target }) => h("td", { className: "hint" }, target)));
    this.#title.textContent = `The aligned swap and its controls, ${formatDirection(rows[0])}`;
    this.#table.replaceChildren(createTable([createHeaderRow(["Edit", "K", ...COLUMNS.map(({ title }) => title)])], [targetRow, ...rows.map(createRow)]));
    const { gap, named, captions } = rows[0];
    this.#description.textContent = [
      gap && `The bundle's probe reads the tower on ${gap.n} held-out images; a sweep fits its own probe, so its figures differ a little.`,
      named && `Identity is the model's own naming, on the ${named.n} that it names correctly unedited.`,
      "A swap to the image's own class should move no word gap, and nor should the words for another attribute move.",
      captions && `Captions changed is the share of the ${captions.n} free captions that named the source and now name only the target.`,
    ].filter(Boolean).join(" ");
  }
}
