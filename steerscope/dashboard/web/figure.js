// A result as one PNG for a paper: the image, its heat map, the edits, both captions, the probe and the provenance.
// It is black on white in either color scheme. Lengths are in layout units, each `PIXEL_RATIO` pixels.

import { listCreditParts } from "./credits.js";
import { h } from "./dom.js";
import { createHeatmapLayer, ImageOverlay } from "./image-overlay.js";
import { createWordTable, formatValue, getBarExtent, listProbeTables } from "./probe-tables.js";
import { createRegionLayer } from "./region-editor.js";

const WIDTH = 1200;
const PIXEL_RATIO = 2; // 2,400 pixels are 8 inches at 300 dpi
const MARGIN = 20;
const COLUMNS = { image: [MARGIN, 230], heatmap: [266, 230], text: [524, 340], probe: [892, 288] }; // left and width
const COLORS = { text: "#111", muted: "#555", rule: "#ccc", unedited: "#99a1b0", steered: "#4f46e5", warning: "#7a4b00" };
const MARK_COLORS = { unedited: "#ffd9d9", steered: "#c4efd0" };
const MAX_EDIT_LINES = 8;

// Resolves to a Blob, or to null if the image does not load. `editLines` describes the edits, and
// `heatmap` is the response of the `heat` endpoint.
export async function drawFigure(content) {
  const picture = h("img", { src: content.image.url });
  if (!(await picture.decode().then(() => true, () => false))) return null;
  // The first pass measures the height, which depends on how the text wraps.
  const height = drawContent(new OffscreenCanvas(1, 1).getContext("2d"), picture, content);
  const context = new OffscreenCanvas(WIDTH * PIXEL_RATIO, Math.ceil(height * PIXEL_RATIO)).getContext("2d");
  context.scale(PIXEL_RATIO, PIXEL_RATIO);
  fillBox(context, "#fff", 0, 0, WIDTH, height + 1);
  drawContent(context, picture, content);
  return context.canvas.convertToBlob();
}

// Returns the height.
function drawContent(context, picture, content) {
  const drawers = { image: drawImageColumn, heatmap: drawHeatmapColumn, text: drawTextColumn, probe: drawProbeColumn };
  const bottoms = Object.entries(drawers).map(([name, drawColumn]) => {
    const column = new Column(context, ...COLUMNS[name], MARGIN);
    drawColumn(column, content, picture);
    return column.top;
  });
  const footer = new Column(context, MARGIN, WIDTH - 2 * MARGIN, Math.max(...bottoms) + 6);
  fillBox(context, COLORS.rule, footer.left, footer.top, footer.width, 0.5);
  footer.top += 8;
  const { model, revision, layer, bundle, fingerprint } = content.metadata;
  const source = `${model}${revision ? ` at ${revision.slice(0, 12)}` : ""}, tower layer ${layer}, greedy decoding.`;
  footer.drawNote(`${source} Steerscope bundle ${bundle?.split(/[\\/]/).at(-1) ?? "default"}, fingerprint ${fingerprint}. Neuron names are model-labelled.`);
  footer.drawNote(`Image: ${listCreditParts(content.image).join(", ")}`);
  return footer.top + MARGIN / 2;
}

function drawImageColumn(column, { overview, metadata }, picture) {
  const regions = metadata.edits.map(({ region }) => region);
  const region = regions.length > 0 && regions.every(Boolean) && regions.flat();
  column.drawHeading("a  Image");
  column.drawPicture(picture, createRegionLayer(region, overview.side));
  if (region) column.drawNote("The edits act on the undimmed part.");
}

function drawHeatmapColumn(column, { overview, neuron, heatmap }, picture) {
  column.drawHeading("b  Heat map");
  column.drawPicture(picture, createHeatmapLayer(heatmap.heat));
  const { context, left, width, top } = column;
  const { getColor } = createHeatmapLayer(btoa(String.fromCharCode(...Array(256).keys())));
  const ramp = context.createLinearGradient(left, 0, left + width, 0);
  for (let level = 0; level < 256; level++) ramp.addColorStop(level / 255, `rgb(${getColor(level).slice(0, 3).join(" ")} / ${getColor(level)[3] / 255})`);
  for (const style of ["#999", ramp]) fillBox(context, style, left, top, width, 7);
  column.top += 11;
  column.drawCells([["0", 0, "left"], ["activation", width / 2, "center"], [heatmap.maximum.toFixed(1), width, "right"]], { size: 12, color: COLORS.muted });
  const name = overview.names[neuron];
  column.drawNote(`Neuron #${neuron}${name ? `, “${name}”,` : ""} ${heatmap.largest ? `reaches ${heatmap.largest.toFixed(1)}` : "is silent"} before the edits.`);
}

function drawTextColumn(column, { metadata, editLines, response }) {
  column.drawHeading("c  Edits");
  for (const line of editLines.slice(0, MAX_EDIT_LINES)) column.drawText(line);
  if (editLines.length > MAX_EDIT_LINES) column.drawNote(`And ${editLines.length - MAX_EDIT_LINES} more.`);
  column.top += 10;
  column.drawHeading("d  What the model says");
  column.drawNote(`Prompt: ${metadata.prompt}`);
  for (const [side, title] of Object.entries({ unedited: "Before the edits", steered: "After the edits" })) {
    const { words, complete } = response.result[side];
    column.top += 6;
    column.drawText(title, { size: 12, weight: 600, color: side === "steered" ? COLORS.steered : COLORS.muted });
    column.drawWords(complete ? words : [...words, ["…"]], { size: 17, markColor: MARK_COLORS[side] });
  }
}

function drawProbeColumn(column, { overview, metadata, response }) {
  const [table] = listProbeTables(overview, metadata.edits, response);
  column.drawHeading("e  What the probe reads");
  if (table) drawTable(column, table);
  else column.drawNote("No probe is valid for this image.");
  if (!response.words) return;
  column.top += 10;
  column.drawHeading("f  Word probabilities");
  drawTable(column, createWordTable(response.words));
}

function drawTable(column, table) {
  const { context, left, width } = column;
  const [barLeft, barWidth] = [left + 105, width - 205];
  const createCells = (label, before, after) => [[label, 0, "left"], [before, width - 48, "right"], [after, width, "right"]];
  column.drawCells(createCells(`${table.title}, ${table.unit}`, "before", "after"), { size: 12, color: COLORS.muted });
  for (const { label, values, isTarget } of table.rows) {
    fillBox(context, COLORS.rule, barLeft + barWidth * getBarExtent(table, 0)[0], column.top, 0.5, 19);
    values.forEach((value, index) => {
      const [start, length] = getBarExtent(table, value);
      fillBox(context, [COLORS.unedited, COLORS.steered][index], barLeft + barWidth * start, column.top + 3 + 6 * index, barWidth * length, 5);
    });
    const cells = createCells(label.length > 15 ? `${label.slice(0, 14)}…` : label, ...values.map((value) => formatValue(table, value)));
    column.drawCells(cells, { size: 13, weight: isTarget ? 700 : 400 });
  }
  if (table.note) column.drawNote(table.note);
  if (table.warning) column.drawText(table.warning, { size: 12, color: COLORS.warning });
}

// Draws blocks from the top down.
class Column {
  constructor(context, left, width, top) {
    Object.assign(this, { context, left, width, top });
  }

  drawHeading(text) {
    this.drawCells([[text, 0, "left"]], { size: 15, weight: 700 });
    this.top += 2;
  }

  drawNote(text) {
    this.drawText(text, { size: 12, color: COLORS.muted });
  }

  drawText(text, style) {
    this.drawWords(text.split(/\s+/).map((word) => [word]), style);
  }

  // `words` are `[text, isMarked]`. One that is wider than the column is condensed.
  drawWords(words, { markColor, ...style } = {}) {
    const { context } = this;
    const lineHeight = this.#applyStyle(style);
    let offset = 0;
    for (const [text, isMarked] of words) {
      const width = Math.min(context.measureText(text).width, this.width);
      if (offset && offset + width > this.width) [offset, this.top] = [0, this.top + lineHeight];
      if (isMarked) fillBox(context, markColor, this.left + offset - 1, this.top + 1, width + 2, lineHeight - 3);
      context.fillText(text, this.left + offset, this.top + lineHeight / 2, this.width);
      offset += width + context.measureText(" ").width;
    }
    this.top += lineHeight;
  }

  // One line of `[text, offset, alignment]`.
  drawCells(cells, style) {
    const lineHeight = this.#applyStyle(style);
    for (const [text, offset, textAlign] of cells) Object.assign(this.context, { textAlign }).fillText(text, this.left + offset, this.top + lineHeight / 2);
    this.top += lineHeight;
  }

  drawPicture(picture, layer) {
    const scale = this.width / Math.max(picture.naturalWidth, picture.naturalHeight);
    const [width, height] = [picture.naturalWidth * scale, picture.naturalHeight * scale];
    const { canvas } = new ImageOverlay(picture).setLayer("heatmap", layer);
    for (const source of [picture, canvas]) this.context.drawImage(source, this.left, this.top, width, height);
    this.top += height + 6;
  }

  // Returns the line height.
  #applyStyle({ size = 14, weight = 400, color = COLORS.text }) {
    const font = `${weight} ${size}px Helvetica, Arial, sans-serif`;
    Object.assign(this.context, { font, fillStyle: color, textAlign: "left", textBaseline: "middle", imageSmoothingQuality: "high" });
    return 1.45 * size;
  }
}

function fillBox(context, fillStyle, ...box) {
  context.save();
  Object.assign(context, { fillStyle }).fillRect(...box);
  context.restore();
}
