// Per-patch colors drawn over an image. The grid covers the whole image, as in the model's preprocessing.

import { h } from "./dom.js";

const MAX_CANVAS_SIZE = 640;
// RGBA at even steps of intensity, as in `--heatmap-gradient`. It runs from dark to light, so a part of it
// contrasts with any picture, and its hues are opposite to those of fur, skin and wood.
const HEATMAP_STOPS = [
  [10, 20, 90, 0],
  [10, 20, 90, 160],
  [20, 80, 220, 190],
  [0, 200, 255, 215],
  [230, 255, 255, 230],
];
const CONTOUR_INTENSITY = 0.5;
const CONTOUR_STROKES = [["#000", 6], ["#fff", 2.5]]; // color and width: one of the two shows on any background

export class ImageOverlay {
  #layers = {};
  #key = null; // created for the first heat map that has a `maximum`

  constructor(image) {
    this.image = image;
    // The canvas has the image's aspect ratio, so `object-fit` lays out both identically.
    this.canvas = h("canvas");
    this.element = h("span", { className: "picture" });
    image.replaceWith(this.element);
    this.element.append(image, this.canvas);
    image.addEventListener("load", () => this.#drawLayers());
  }

  // `layer` is `{ gridSize, getColor(patch) }`, or falsy to remove it. A color is RGBA, or falsy for transparent.
  setLayer(name, layer) {
    this.#layers[name] = layer;
    if (layer?.maximum !== undefined) this.#key ??= new HeatmapKey(this.element, () => this.#drawLayers());
    this.#key?.setMaximum(this.#layers.heatmap?.maximum);
    this.#drawLayers();
    return this;
  }

  // The pointer's position in fractions of the letterboxed image, or null if it is outside the image.
  getPointerPosition({ clientX, clientY }) {
    const box = this.image.getBoundingClientRect();
    const { naturalWidth, naturalHeight } = this.image;
    const scale = Math.min(box.width / naturalWidth, box.height / naturalHeight);
    const x = 0.5 + (clientX - box.left - box.width / 2) / (naturalWidth * scale);
    const y = 0.5 + (clientY - box.top - box.height / 2) / (naturalHeight * scale);
    return x >= 0 && x < 1 && y >= 0 && y < 1 ? [x, y] : null;
  }

  #drawLayers() {
    const { naturalWidth, naturalHeight } = this.image;
    const scale = MAX_CANVAS_SIZE / Math.max(naturalWidth, naturalHeight, 1);
    const [width, height] = [naturalWidth, naturalHeight].map((length) => Math.max(1, Math.round(length * scale)));
    const context = Object.assign(this.canvas, { width, height }).getContext("2d");
    context.imageSmoothingEnabled = false;
    for (const [name, layer] of Object.entries(this.#layers)) {
      if (!layer || (name === "heatmap" && this.#key?.isChecked === false)) continue;
      const { gridSize, getColor, isOutlined } = layer;
      const pixels = new ImageData(gridSize, gridSize);
      for (let patch = 0; patch < gridSize ** 2; patch++) pixels.data.set(getColor(patch) || [], 4 * patch);
      const grid = new OffscreenCanvas(gridSize, gridSize);
      grid.getContext("2d").putImageData(pixels, 0, 0);
      context.drawImage(grid, 0, 0, width, height);
      if (isOutlined) drawContour(context, gridSize, isOutlined);
    }
  }
}

// A checkbox that shows the heat map, and its scale, after the element `picture`.
class HeatmapKey {
  #maximum = h("span", { className: "heatmap-maximum" });

  constructor(picture, onchange) {
    this.checkbox = h("input", { type: "checkbox", checked: true, onchange });
    const title = "The neuron's activation on each patch. The outline encloses the patches above half of this scale.";
    const scale = h("span", { title }, "0", h("i"), this.#maximum, "activation");
    this.element = h("div", { className: "heatmap-key" }, h("label", {}, this.checkbox, "Heat map"), scale);
    picture.after(this.element);
  }

  get isChecked() {
    return this.checkbox.checked;
  }

  // `maximum` is undefined while there is no heat map. The checkbox stays, since it may have the focus.
  setMaximum(maximum) {
    this.#maximum.parentElement.classList.toggle("unneeded", maximum === undefined);
    this.#maximum.textContent = maximum?.toFixed(1) ?? "";
  }
}

// Outlines the patches for which `isInside(patch)` is true.
function drawContour(context, gridSize, isInside) {
  const [width, height] = [context.canvas.width / gridSize, context.canvas.height / gridSize];
  const contains = (row, column) => Math.min(row, column) >= 0 && Math.max(row, column) < gridSize && isInside(row * gridSize + column);
  const edges = [];
  for (let row = 0; row <= gridSize; row++) {
    for (let column = 0; column <= gridSize; column++) {
      const corner = `M${column * width},${row * height}`;
      if (contains(row, column) !== contains(row - 1, column)) edges.push(`${corner}h${width}`);
      if (contains(row, column) !== contains(row, column - 1)) edges.push(`${corner}v${height}`);
    }
  }
  const path = new Path2D(edges.join(""));
  for (const [strokeStyle, lineWidth] of CONTOUR_STROKES) Object.assign(context, { strokeStyle, lineWidth, lineCap: "square" }).stroke(path);
}

// `base64` has one byte per patch. Low values are transparent, so the image stays visible.
// With `maximum`, the activation of the largest byte, the overlay adds a key, a checkbox and an outline.
export function createHeatmapLayer(base64, maximum) {
  if (!base64) return null;
  const bytes = atob(base64);
  const getIntensity = (patch) => bytes.charCodeAt(patch) / 255;
  const getColor = (patch) => {
    const position = getIntensity(patch) * (HEATMAP_STOPS.length - 1);
    const [low, high] = [HEATMAP_STOPS[Math.floor(position)], HEATMAP_STOPS[Math.ceil(position)]];
    return low.map((value, channel) => value + (high[channel] - value) * (position % 1));
  };
  const isOutlined = maximum !== undefined && ((patch) => getIntensity(patch) >= CONTOUR_INTENSITY);
  return { gridSize: Math.sqrt(bytes.length), getColor, maximum, isOutlined };
}

export function createHeatmapImage({ url, caption }, base64) {
  return new ImageOverlay(h("img", { src: url, alt: caption ?? "" })).setLayer("heatmap", createHeatmapLayer(base64)).element;
}
