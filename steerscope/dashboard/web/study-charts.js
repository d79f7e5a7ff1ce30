// The study's Plotly figures. Each function returns `{ traces, layout }`, and `getColor` reads a CSS variable.
// A marker's `customdata` is its index in `points`. The hover label of a point with an `explorerHash` offers to open it.

import { createVerticalLine } from "./chart.js";
import { formatDecimal } from "./format.js";
import { escapeLabel } from "./plotly-host.js";
import { formatInterval } from "./study-elements.js";
import { METHOD_LABELS, METRIC_LABELS, formatAttribute, formatDirection, getEstimate } from "./study-results.js";

const METRIC_COLORS = { gap: "accent", words: "words", identity: "text" };
const SHORT_METRIC_LABELS = { gap: "tower", words: "words", identity: "identity" };
const METHOD_STYLES = {
  swap: { color: "accent", symbol: "circle" },
  aligned: { color: "success", symbol: "star" },
  "difference of means": { color: "means", symbol: "diamond" },
  "top variance": { color: "variance", symbol: "square" },
  random: { color: "unedited", symbol: "x" },
};
const CONTROL_METHODS = ["difference of means", "top variance", "random"];
const RANK_TICKS = [0, 1, 3, 8, 21, 55, 120];
const LEGEND = { showlegend: true, legend: { orientation: "h", x: 0, xref: "container", y: 0, yref: "container", yanchor: "bottom" } };

// The entries of a trace, each `{ x, estimate, text, index }`.
function selectEntries(points, metric, isIncluded, getX) {
  return points.flatMap((point, index) => {
    const estimate = getEstimate(point, metric);
    if (!estimate || !isIncluded(point)) return [];
    const lines = [`<b>${METHOD_LABELS[point.method]}, K = ${point.rank}</b>`, METRIC_LABELS[metric], formatEstimate(estimate)];
    return { x: getX(point), estimate, index, text: [...lines, ...(point.explorerHash ? ["Click to open in the explorer"] : [])].join("<br>") };
  });
}

const formatEstimate = (estimate) => `${formatDecimal(estimate.value)} ${formatInterval(estimate)}, n = ${estimate.n}`;

const createTrace = (entries, style) => ({
  x: entries.map(({ x }) => x),
  y: entries.map(({ estimate }) => estimate.value),
  customdata: entries.map(({ index }) => index),
  hovertext: entries.map(({ text }) => text),
  hoverinfo: "text",
  ...style,
});

const createErrorBars = (entries, color) => ({
  array: entries.map(({ estimate }) => estimate.high - estimate.value),
  arrayminus: entries.map(({ estimate }) => estimate.value - estimate.low),
  color,
  thickness: 1.2,
  width: 3,
});

// A line over the band of its intervals. The legend toggles the two together.
function createBandedLine(entries, name, color, line = {}) {
  const reversed = entries.toReversed();
  const band = {
    x: [...entries, ...reversed].map(({ x }) => x),
    y: [...entries.map(({ estimate }) => estimate.low), ...reversed.map(({ estimate }) => estimate.high)],
    mode: "none",
    fill: "toself",
    fillcolor: color,
    opacity: 0.1,
    hoverinfo: "skip",
    showlegend: false,
    legendgroup: name,
  };
  return [band, createTrace(entries, { name, legendgroup: name, mode: "lines+markers", line: { color, width: 2.5, ...line }, marker: { size: 6 } })];
}

// It spans the values, and 0 to 1. An interval may exceed it.
function computeGapRange(values) {
  const [low, high] = [Math.min(0, ...values), Math.max(1, ...values)];
  return [low - 0.1 * (high - low), high + 0.06 * (high - low)];
}

// One pair of bars for each of `points`. `range` is shared with the other wall figure.
export function createWallFigure(getColor, points, range) {
  const createBars = (metric, name, offset) => {
    const entries = selectEntries(points, metric, () => true, (point) => points.indexOf(point) + offset);
    const color = getColor(METRIC_COLORS[metric]);
    const { x: y, y: x, ...trace } = createTrace(entries, { type: "bar", orientation: "h", width: 0.38, name, legendgroup: name, marker: { color } });
    const labels = { mode: "text", text: x.map((value) => ` ${formatDecimal(value)}`), textposition: "middle right", textfont: { color: getColor("text") }, cliponaxis: false };
    return [
      { ...trace, x, y, error_x: createErrorBars(entries, getColor("text")) },
      { ...labels, x: entries.map(({ estimate }) => Math.max(0, estimate.high)), y, legendgroup: name, showlegend: false, hoverinfo: "skip" },
    ];
  };
  const traces = [...createBars("gap", "Tower", -0.19), ...createBars("words", "Words", 0.19)];
  const ticktext = points.map((point) => [formatAttribute(point.attribute), formatDirection(point)].map(escapeLabel).join("<br>"));
  const layout = {
    xaxis: { title: "Gap closed", range },
    yaxis: { tickvals: [...points.keys()], ticktext, range: [points.length - 0.5, -0.5], fixedrange: true, zeroline: false, showgrid: false, ticklabelstandoff: 6 },
    shapes: [createVerticalLine(1, { color: getColor("unedited"), dash: "dot", width: 1 })],
    barmode: "overlay",
    margin: { l: 44, r: 36, t: 28, b: 36 }, // the right margin holds the longest bar's label
    ...LEGEND,
  };
  return { traces, layout };
}

// The x axis is the square root of K. The controls are drawn in `measure`, and `postPoints` may be empty.
export function createSweepFigure(getColor, { points, kstar, kstar_shuffled: shuffledKstar, components }, { measure, rank, postPoints }) {
  const select = (method, metric) => selectEntries(points, metric, (point) => point.method === method, (point) => Math.sqrt(point.rank));
  const createMarkers = (entries, name, color, symbol, size) =>
    createTrace(entries, { name, mode: "markers", marker: { color, symbol, size }, error_y: createErrorBars(entries, color) });
  const swapTraces = Object.entries(METRIC_COLORS).flatMap(([metric, color]) =>
    createBandedLine(select("swap", metric), `PCA swap: ${SHORT_METRIC_LABELS[metric]}`, getColor(color), metric === "identity" ? { dash: "dash", width: 1.5 } : {}),
  );
  const alignedTraces = ["gap", "words"].map((metric) =>
    createMarkers(select("aligned", metric), `Aligned: ${SHORT_METRIC_LABELS[metric]}`, getColor(METRIC_COLORS[metric]), "star", 14),
  );
  const controlTraces = CONTROL_METHODS.map((method) => {
    const [entries, color, { symbol }] = [select(method, measure), getColor(METHOD_STYLES[method].color), METHOD_STYLES[method]];
    const name = METHOD_LABELS[method];
    if (entries.length === 1) return createMarkers(entries, name, color, symbol, 9);
    return createTrace(entries, { name, mode: "lines+markers", line: { color, width: 1 }, marker: { symbol, size: 5 } });
  });
  const postEntries = postPoints.map(({ rank, gap }) => ({ x: Math.sqrt(rank), estimate: gap, text: `<b>The post, K = ${rank}</b><br>${formatDecimal(gap.value)}` }));
  const postTrace = createTrace(postEntries, { name: "The post: tower", mode: "lines+markers", line: { color: getColor("success"), dash: "dot" } });
  const traces = [...swapTraces, ...alignedTraces, postTrace, ...controlTraces].filter(({ x }) => x.length);
  const layout = {
    ...LEGEND,
    xaxis: { title: "K, the number of swapped directions", tickvals: RANK_TICKS.map(Math.sqrt), ticktext: RANK_TICKS.map(String), range: [-0.2, Math.sqrt(components) + 0.3], zeroline: false },
    yaxis: { title: "Gap closed, identity kept", range: computeGapRange(traces.flatMap((trace) => (trace.fill ? [] : trace.y))) },
    shapes: [
      { ...createVerticalLine(Math.sqrt(rank), { color: getColor("accent"), width: 12 }), opacity: 0.2 },
      createVerticalLine(Math.sqrt(kstar), { color: getColor("text"), width: 1 }),
      { ...createVerticalLine(Math.sqrt(shuffledKstar), { color: getColor("unedited"), dash: "dot" }), showlegend: true, name: `Shuffled k* = ${shuffledKstar}` },
    ],
    annotations: [{ x: Math.sqrt(kstar), y: 0, yref: "paper", text: `<b>k* = ${kstar}</b>`, xanchor: "right", yanchor: "bottom", showarrow: false, bgcolor: getColor("surface") }],
  };
  return { traces, layout };
}

// Each of `points` has a `ratio`: its alignment over a random subspace's.
export function createAlignmentFigure(getColor, points) {
  const traces = Object.entries(METHOD_STYLES).map(([method, { color, symbol }]) => {
    const entries = selectEntries(points, "words", (point) => point.method === method, ({ ratio }) => ratio);
    return createTrace(entries, { name: METHOD_LABELS[method], mode: "markers", marker: { color: getColor(color), symbol, size: method === "aligned" ? 14 : 8 } });
  });
  const yaxis = { title: METRIC_LABELS.words, range: computeGapRange(points.map(({ words }) => words.value)) };
  return { traces, layout: { ...LEGEND, xaxis: { title: "Alignment ÷ a random subspace's" }, yaxis } };
}

function createLayerLayout(getColor, editLayer, yaxis) {
  return { ...LEGEND, xaxis: { title: "Layer", zeroline: false }, yaxis, shapes: [createVerticalLine(editLayer, { color: getColor("unedited"), dash: "dot" })] };
}

export function createProbeFigure(getColor, { layers, layer: editLayer, chance }) {
  const entries = layers.map(({ layer, probe_accuracy: estimate }) => ({ x: layer, estimate, text: `Layer ${layer}<br>${formatEstimate(estimate)}` }));
  const chanceEntries = layers.map(({ layer }) => ({ x: layer, estimate: { value: chance }, text: `Chance: ${formatDecimal(chance)}` }));
  const chanceTrace = createTrace(chanceEntries, { name: "Chance", mode: "lines", line: { color: getColor("unedited"), dash: "dash" } });
  const traces = [...createBandedLine(entries, "Probe", getColor("accent")), chanceTrace];
  return { traces, layout: createLayerLayout(getColor, editLayer, { title: "Accuracy", range: [0, 1.05] }) };
}

export function createKstarFigure(getColor, { layers, layer: editLayer, components }) {
  const select = (field, intervalField) =>
    layers.map(({ layer, [field]: value, [intervalField]: [low, high] }) => ({ x: layer, estimate: { value, low, high }, text: `Layer ${layer}<br>${value} [${low}, ${high}]` }));
  const traces = [
    ...createBandedLine(select("kstar", "kstar_interval"), "k*", getColor("accent")),
    ...createBandedLine(select("kstar_shuffled", "shuffled_interval"), "Shuffled labels", getColor("unedited"), { dash: "dash" }),
  ];
  return { traces, layout: createLayerLayout(getColor, editLayer, { title: "Components", range: [0, components] }) };
}
