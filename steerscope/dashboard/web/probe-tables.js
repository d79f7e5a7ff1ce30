// A response's probe readings as tables, for the probe panel, the pinned result and the figure.
// A table is `{ id, title, unit, note, warning, rows }`, and a row is `{ label, values, isTarget }`.

import { h } from "./dom.js";
import { formatDecimal, formatPercent } from "./format.js";

const COLUMNS = ["unedited", "steered", "pinned"];
const COLUMN_LABELS = ["before", "after", "pinned"];
const MAX_BAR_SCORE = 1.25; // bars are clipped here; the numbers beside them are not

export const formatValue = ({ unit }, value) => (value === undefined ? "–" : unit === "score" ? formatDecimal(value) : formatPercent(value));

// The first table is the one that `edits` aim at.
export function listProbeTables(overview, edits, { result, concepts }) {
  const swap = edits.find((edit) => "attribute" in edit);
  // A stored result may predate a change of the bundle's attributes.
  const names = Object.keys(overview.attributes).filter((name) => name in result.steered.probe && !result.unedited.unlike.includes(name));
  const tables = [...(concepts ? [createConceptTable(concepts)] : []), ...names.map((name) => createAttributeTable(overview, name, swap, result))];
  return tables.sort((a, b) => (b.id === `probe-${swap?.attribute}`) - (a.id === `probe-${swap?.attribute}`));
}

function createConceptTable(concepts) {
  const { readable = [], unreadable = [] } = Object.groupBy(concepts, ({ before }) => (before === null ? "unreadable" : "readable"));
  return {
    id: "concepts",
    title: "Things",
    unit: "probability",
    note: unreadable.map(({ word }) => `The probe cannot read “${word}”: too few of its images showed one.`).join(" "),
    rows: readable.map(({ word, before, after, is_target: isTarget }) => ({ label: word, values: [before, after], isTarget })),
  };
}

function createAttributeTable(overview, name, swap, { unedited, steered }) {
  const photographAccuracy = unedited.on_photographs?.includes(name) && overview.photographAccuracy[name];
  const { classes, accuracy, fittedOn } = { ...overview.attributes[name], ...(photographAccuracy && { accuracy: photographAccuracy, fittedOn: "photographs" }) };
  const [value, low, high] = [accuracy.value, accuracy.low, accuracy.high].map(formatPercent);
  return {
    id: `probe-${name}`,
    title: name,
    unit: "score",
    note: `${value} right on ${accuracy.n} new ${fittedOn} (${low} to ${high}).`,
    warning: steered.unlike.includes(name) && `After the edits this image is unlike the ${fittedOn}, so the new scores are extrapolation.`,
    rows: classes.map((label) => ({
      label,
      values: [unedited, steered].map(({ probe }) => probe[name][label]),
      isTarget: swap?.attribute === name && swap.target === label,
    })),
  };
}

// `words` is a response's probabilities of a swap's source and target words.
export function createWordTable({ question, prefix, rows, blind: warning }) {
  const createRow = ([label, ...values], index) => ({ label, values, isTarget: index === 1 });
  return { id: "word-chances", title: "Next word", unit: "probability", note: `After “${question} ${prefix}…”`, warning, rows: rows.map(createRow) };
}

// The bar of `value` as `[start, width]`, in fractions of its track. A score's bar starts at the centre.
export function getBarExtent({ unit }, value) {
  if (unit !== "score") return [0, value];
  const width = Math.min(Math.abs(value) / MAX_BAR_SCORE, 1) / 2;
  return [value < 0 ? 0.5 - width : 0.5, width];
}

// `pinnedTables` adds a column, which is blank for a row that they lack or read with another probe.
export function renderTable(table, pinnedTables) {
  const pinnedRows = pinnedTables?.find(({ id, note }) => id === table.id && (id === "concepts" || note === table.note))?.rows;
  const createCell = (tag, text, index) => h(tag, { className: `number ${COLUMNS[index]}` }, text);
  const createBar = (value, index) => {
    const [start, width] = getBarExtent(table, value ?? 0);
    return h("i", { className: COLUMNS[index], style: `margin-left: ${100 * start}%; width: ${100 * width}%` });
  };
  const createRow = ({ label, values, isTarget }) => {
    if (pinnedRows) values = [...values, pinnedRows.find((row) => row.label === label)?.values[1]];
    return h(
      "tr",
      { className: `score ${isTarget ? "aimed" : ""}` },
      h("th", { scope: "row", title: label }, label),
      h("td", {}, h("span", { className: `bars ${table.unit === "score" ? "signed" : ""}` }, values.map(createBar))),
      values.map((value, index) => createCell("td", formatValue(table, value), index)),
    );
  };
  const title = h("th", { colSpan: 2 }, table.title, h("span", { className: "hint" }, ` ${table.unit}`));
  const header = h("tr", {}, title, COLUMN_LABELS.slice(0, pinnedRows ? 3 : 2).map((text, index) => createCell("th", text, index)));
  return h(
    "div",
    { id: table.id, className: "probe-table" },
    h("table", {}, h("thead", {}, header), h("tbody", {}, table.rows.map(createRow))),
    table.note && h("p", { className: "hint" }, table.note),
    table.warning && h("p", { className: "warning" }, table.warning),
  );
}
