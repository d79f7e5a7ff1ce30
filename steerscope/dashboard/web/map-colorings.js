// The ways to color the map. A coloring is:
//   `weights`: for each image, from 0 to 1. It sets the dot's size, and the order of drawing and of thumbnails.
//   `getPalette(getColor)` and `colorIndices`: the colors, given the theme's, and each image's index into them.
//   `describeImage(index)`: text for the tooltip.
//   `key`, `title` and `note`: optionally, the `{ label, colorIndex, images }` of each category, and text about them.

import { formatDecimal } from "./format.js";
import { clipValue } from "./viewport.js";

const COLORMAP_SIZE = 64;
// Okabe and Ito's colors, which stay distinct under color blindness.
const CATEGORY_COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9b800"];
const SOURCE_WEIGHT = 0.4;

export function createNeuronColoring(values) {
  const maxValue = values.reduce((maximum, value) => Math.max(maximum, value), 0) || 1;
  const weights = values.map((value) => value / maxValue);
  return {
    weights,
    colorIndices: weights.map((weight) => Math.round(weight * (COLORMAP_SIZE - 1))),
    getPalette: (getColor) => createColormap([0, 1, 2, 3].map((stop) => getColor(`heat-${stop}`))),
  };
}

export function createSourceColoring(gallery) {
  const sources = gallery.map(getSource);
  const groups = [...Map.groupBy(sources, (source) => source)].sort((first, second) => second[1].length - first[1].length);
  const names = groups.slice(0, CATEGORY_COLORS.length).map(([name]) => name);
  return {
    ...createCategories(names, CATEGORY_COLORS, sources.map((source) => names.indexOf(source)), "other"),
    title: "source",
    weights: sources.map(() => SOURCE_WEIGHT),
    describeImage: (index) => `Source: ${sources[index]}`,
  };
}

// `topClasses` has each image's index into `classes`, or -1 where no probe is valid.
export function createProbeColoring(attribute, { classes, topClasses, topScores }) {
  const areColorNames = classes.every((name) => /^[a-z]+$/.test(name) && CSS.supports("color", name));
  const colors = areColorNames ? classes : classes.length <= CATEGORY_COLORS.length ? CATEGORY_COLORS : createHues(classes.length);
  return {
    ...createCategories(classes, colors, topClasses, "no valid probe"),
    title: `the ${attribute} probe`,
    note: "Top class; a larger dot has a higher score.",
    weights: topScores.map((score, index) => (topClasses[index] < 0 ? 0 : 0.75 * clipValue(score, 0.01, 1))),
    describeImage: (index) =>
      topClasses[index] < 0
        ? `The ${attribute} probe is not valid for this image.`
        : `The ${attribute} probe reads ${classes[topClasses[index]]} (score ${formatDecimal(topScores[index])}).`,
  };
}

// The category -1 is gray, and is labeled `remainderLabel`.
function createCategories(names, colors, categories, remainderLabel) {
  const colorIndices = categories.map((category) => (category < 0 ? names.length : category));
  const members = Map.groupBy(colorIndices.keys(), (index) => colorIndices[index]);
  return {
    colorIndices,
    getPalette: (getColor) => [...colors.slice(0, names.length), getColor("heat-0")],
    key: [...names, remainderLabel].map((label, colorIndex) => ({ label, colorIndex, images: members.get(colorIndex) })).filter(({ images }) => images),
  };
}

// The site or collection in an image's credit, or else its directory in a user's images.
function getSource({ name, credit: { kind, source } }) {
  if (kind === "render") return "renders";
  const host = /^https?:\/\/(?:www\.)?([^/]+)/.exec(source)?.[1];
  return host ?? (source.split(" ")[0] || name.split("/").slice(0, -1).join("/") || "unknown");
}

const createHues = (count) => Array.from({ length: count }, (_, index) => `oklch(${index % 2 ? 0.75 : 0.55} 0.14 ${(360 * index) / count})`);

const colormaps = new Map(); // by their stops

// Samples the legend's gradient at even steps.
function createColormap(stops) {
  if (colormaps.has(`${stops}`)) return colormaps.get(`${stops}`);
  const context = new OffscreenCanvas(COLORMAP_SIZE, 1).getContext("2d", { willReadFrequently: true });
  context.fillStyle = context.createLinearGradient(0.5, 0, COLORMAP_SIZE - 0.5, 0);
  stops.forEach((color, index) => context.fillStyle.addColorStop(index / (stops.length - 1), color));
  context.fillRect(0, 0, COLORMAP_SIZE, 1);
  const { data } = context.getImageData(0, 0, COLORMAP_SIZE, 1);
  const colormap = Array.from({ length: COLORMAP_SIZE }, (_, index) => `rgb(${data.subarray(4 * index, 4 * index + 3)})`);
  colormaps.set(`${stops}`, colormap);
  return colormap;
}
