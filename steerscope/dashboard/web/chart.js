// The explorer's charts. Each resolves once it is drawn, and shows its own error if Plotly does not load.

import { drawChart, escapeLabel } from "./plotly-host.js";

// `counts` are the patches in equal bins from 0 to `scale`. The last bin also has those above `scale`.
export async function drawHistogram(element, counts, scale) {
  const binWidth = scale / counts.length;
  const formatEdge = (index) => (index * binWidth).toFixed(1);
  const formatBin = (index) => `${formatEdge(index)} ${index === counts.length - 1 ? "or more" : `to ${formatEdge(index + 1)}`}`;
  const createFigure = (getColor) => ({
    traces: [
      {
        type: "bar",
        x: counts.map((_, index) => (index + 0.5) * binWidth),
        y: counts,
        hovertext: counts.map((count, index) => `Activation ${formatBin(index)}<br>Patches: ${count}`),
        hoverinfo: "text",
        marker: { color: getColor("accent") },
      },
    ],
    layout: {
      xaxis: { title: "Activation", range: [0, scale] },
      // The range starts below 1, so that a bin with one patch has a bar.
      yaxis: { title: "Patches", type: "log", dtick: 1, range: [-0.3, Math.log10(Math.max(10, ...counts)) + 0.1] },
      bargap: 0.1,
    },
  });
  await drawChart(element, { name: "activations", dataKey: String(counts), description: "Histogram of the neuron's activations on gallery patches", createFigure });
}

// `steps` are `[strength, caption]` pairs. Each is plotted as the share of its words that `uneditedCaption` lacks.
// The step at `chosenStrength` is marked, and a click on a step calls `onSelect(strength)`.
export async function drawSweep(element, steps, { uneditedCaption, chosenStrength, onSelect }) {
  const uneditedWords = new Set(splitWords(uneditedCaption));
  const computeNewWordPercent = (caption) => {
    const words = splitWords(caption);
    return words.length ? (100 * words.filter((word) => !uneditedWords.has(word)).length) / words.length : 0;
  };
  const strengths = steps.map(([strength]) => strength);
  const createFigure = (getColor) => ({
    traces: [
      {
        mode: "lines+markers",
        x: strengths,
        y: steps.map(([, caption]) => computeNewWordPercent(caption)),
        customdata: strengths,
        hovertext: steps.map(([strength, caption]) => `<b>Strength ${strength}</b><br>${wrapLabel(caption)}`),
        hoverinfo: "text",
        line: { color: getColor("accent") },
        marker: { size: strengths.map((strength) => (strength === chosenStrength ? 16 : 8)), opacity: 1 },
      },
    ],
    layout: {
      xaxis: { title: "Strength" },
      yaxis: { title: "New words", range: [-8, 108], tickvals: [0, 50, 100], ticksuffix: "%" },
      shapes: Number.isFinite(chosenStrength) ? [createVerticalLine(chosenStrength, { color: getColor("accent"), dash: "dot" })] : [],
    },
  });
  const description = "Share of each caption's words that the unedited caption lacks, against strength";
  await drawChart(element, { name: "strength-sweep", dataKey: String(steps), description, createFigure, onClick: onSelect });
}

export const createVerticalLine = (x, line) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, layer: "below", line: { width: 1.5, ...line } });

const splitWords = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

// Plotly does not wrap a hover label.
const wrapLabel = (text) => (text.match(/\S.{0,35}(?=\s|$)|\S{36}/g) ?? []).map(escapeLabel).join("<br>");
