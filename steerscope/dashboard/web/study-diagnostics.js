// The smaller plots: the probe and k* by layer, and alignment against the word gap.

import { h } from "./dom.js";
import { formatDecimal } from "./format.js";
import { createAlignmentFigure, createKstarFigure, createProbeFigure } from "./study-charts.js";
import { PlotPanel, openInExplorer, toEstimateColumns, toScoreColumns } from "./study-elements.js";
import { getSweepColumns, listPoints } from "./study-sweep.js";

export class DiagnosticsPanel {
  #probePlot = new PlotPanel("probe-plot", "the probe's accuracy by layer");
  #kstarPlot = new PlotPanel("kstar-plot", "k* by layer");
  #alignmentPlot = new PlotPanel("alignment-plot", "alignment");

  constructor(results) {
    this.results = results;
    const plots = [this.#probePlot, this.#kstarPlot, this.#alignmentPlot].map(({ element }) => element);
    this.element = h("section", { id: "study-diagnostics" }, h("div", { className: "columns" }, plots));
  }

  show(selection) {
    const [report, sweep] = [this.results.getReport(selection), this.results.getSweep(selection)];
    if (report === this.report && sweep === this.sweep && report) return; // only K or the measure changed
    Object.assign(this, { report, sweep });
    this.element.hidden = !report;
    this.#alignmentPlot.element.hidden = !sweep?.prediction;
    if (report) this.#showLayers(selection, report);
    if (sweep?.prediction) this.#showAlignment(selection, sweep);
  }

  #showLayers({ encoder, attribute }, report) {
    const mapLayers = (getColumns) => report.layers.map((row) => ({ model: report.model, attribute, layer: row.layer, ...getColumns(row) }));
    this.#probePlot.show({
      name: `probe-by-layer-${encoder}-${attribute}`,
      title: "Can a probe read it?",
      sentence: `The share of held-out renders whose ${attribute} a linear probe reads correctly, at each layer of the tower; the dotted line is the edited layer.`,
      rows: mapLayers(({ probe_accuracy, chance }) => ({ ...toEstimateColumns({ probe_accuracy }), chance })),
      createFigure: (getColor) => createProbeFigure(getColor, report),
    });
    this.#kstarPlot.show({
      name: `kstar-by-layer-${encoder}-${attribute}`,
      title: "How wide is it?",
      sentence:
        `k* at each layer, on all ${report.images} images: at layer ${report.layer} it is ${report.kstar} [${report.kstar_interval.join(", ")}] of ${report.components} ` +
        `components, and ${report.kstar_shuffled} [${report.shuffled_interval.join(", ")}] with shuffled labels. ${report.verdict}`,
      rows: mapLayers(({ components, kstar, kstar_interval: [kstar_low, kstar_high], kstar_shuffled, shuffled_interval: [shuffled_low, shuffled_high] }) => (
        { components, kstar, kstar_low, kstar_high, kstar_shuffled, shuffled_low, shuffled_high }
      )),
      createFigure: (getColor) => createKstarFigure(getColor, report),
    });
  }

  #showAlignment({ encoder, attribute, protocol }, sweep) {
    const points = listPoints(this.results, encoder, sweep)
      .filter(({ alignment, words }) => alignment && words)
      .map((point) => ({ ...point, ratio: (point.alignment * sweep.width) / point.rank }));
    const { points: editCount, alignment, alignment_over_random } = sweep.prediction;
    this.#alignmentPlot.show({
      name: `alignment-${encoder}-${attribute}-${protocol}`,
      title: "Does the language model read it?",
      sentence:
        `Each edit's word gap against its alignment, the share of the words' gradient in its subspace: over ${editCount} edits, the rank correlation ` +
        `is ${formatDecimal(alignment_over_random)} as plotted, and ${formatDecimal(alignment)} without the division.`,
      rows: points.map((point) => ({ ...getSweepColumns(sweep), ...toScoreColumns(point), alignment: point.alignment, alignment_over_random: point.ratio })),
      createFigure: (getColor) => createAlignmentFigure(getColor, points),
      onClick: (index) => points[index].explorerHash && openInExplorer(points[index].explorerHash),
    });
  }
}
