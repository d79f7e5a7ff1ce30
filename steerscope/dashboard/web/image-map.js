// The gallery's images as a scatter plot, on a canvas so that it recolors within one frame.
// This module holds the map's state; the `map-*.js` modules draw it and provide its controls.

import { $, h, hideTooltip, showTooltip } from "./dom.js";
import { formatCount } from "./format.js";
import { createNeuronColoring } from "./map-colorings.js";
import { MapControls } from "./map-controls.js";
import { bindMapKeys } from "./map-keyboard.js";
import { NeighborStrip } from "./map-neighbors.js";
import { createPolygonPath, MapPainter } from "./map-painter.js";
import { clipValue, computeDistance, findMinimumIndex, Viewport } from "./viewport.js";

const HIT_RADIUS_PIXELS = 16;
const UPLOAD_VIEW_IMAGE_COUNT = 12; // around an upload, after the map has moved to it
const [MIN_REGION_ZOOM, MAX_REGION_ZOOM] = [2.5, 40];

export class ImageMap {
  values = null; // the selected neuron's activation on each image
  marked = null; // the current image's position
  focusedIndex = null; // the image that the keyboard is on
  order = []; // the image indices, by descending weight in the coloring
  clusters = []; // each `{ word, position, radius, ... }`, the largest first
  #coloring = null;
  #marker = null;
  #selection = null;
  #frameId = null;

  constructor(state, neuronList) {
    const { gallery } = state.overview;
    Object.assign(this, { state, neuronList, gallery, canvas: $("map-canvas") });
    this.positions = gallery.map(({ position }) => position);
    this.viewport = new Viewport(this.canvas, this.positions, {
      onChange: () => {
        hideTooltip();
        this.scheduleDraw();
      },
      onHover: (event, point) => this.#updateTooltip(this.#findImage(point), event),
      onClick: (point) => {
        const index = this.#findImage(point);
        if (index !== null) state.selectImage(index);
      },
      onLasso: (polygon) => {
        const images = this.#findEnclosedImages(polygon);
        if (!images.length) return;
        this.controls.setLassoMode(false);
        state.filterNeurons({ images }, `What sets ${formatCount(images.length, "lassoed image")} apart`);
      },
    });
    this.painter = new MapPainter(this.canvas, this.viewport, gallery, () => this.scheduleDraw());
    this.controls = new MapControls(this);
    this.neighborStrip = new NeighborStrip(state);
    bindMapKeys(this);
    this.setColoring(null);
    $("map").drawing = this; // read by browser tests and benchmarks
    this.canvas.onpointerleave = hideTooltip;
    addEventListener("scroll", hideTooltip, { passive: true });
    addEventListener("steerscope-reconnected", () => {
      this.painter.bitmapCache.forgetFailures();
      this.scheduleDraw();
    });
    new ResizeObserver(() => this.scheduleDraw()).observe(this.canvas);
    new MutationObserver(() => this.scheduleDraw()).observe(document.body, { attributeFilter: ["class"] }); // the color scheme
  }

  setValues(values) {
    this.values = values;
    this.controls.selectColoring("neuron");
  }

  // A null `coloring` is that of the selected neuron.
  setColoring(coloring) {
    this.#coloring = coloring ?? createNeuronColoring(this.values ?? this.positions.map(() => 0));
    const { weights } = this.#coloring;
    this.order = [...weights.keys()].sort((first, second) => weights[second] - weights[first]);
    this.scheduleDraw();
  }

  setClusters(clusters) {
    this.clusters = clusters;
    this.scheduleDraw();
  }

  setSelection(indices) {
    this.#selection = indices ? new Set(indices) : null;
    this.scheduleDraw();
  }

  // `placement` is an upload's `{ neighbors, similarities, isNear, threshold }`.
  setMarker(position, placement) {
    this.marked = position;
    const url = placement && this.state.panels.image.currentImage.url;
    this.#marker = position && { position, url, neighbors: placement?.isNear ? placement.neighbors : [], index: this.positions.indexOf(position) };
    this.neighborStrip.showPlacement(placement);
    if (position && placement) {
      const distances = Float64Array.from(this.positions, (other) => computeDistance(other, position)).sort();
      this.showRegion(position, distances[Math.min(UPLOAD_VIEW_IMAGE_COUNT, distances.length - 1)]);
    } else if (position) {
      this.viewport.reveal(position);
    }
    this.scheduleDraw();
  }

  // Zooms in to the circle of `radius` around `position`, far enough for thumbnails.
  showRegion(position, radius) {
    this.viewport.moveTo(position, clipValue(this.viewport.getZoomForRadius(1.3 * radius), MIN_REGION_ZOOM, MAX_REGION_ZOOM));
  }

  // Moves the keyboard's cursor, and shows the tooltip beside it. A null `index` removes both.
  focusImage(index) {
    this.focusedIndex = index;
    this.scheduleDraw();
    if (index === null) return hideTooltip();
    this.viewport.reveal(this.positions[index]);
    const [[x, y], { left, top }] = [this.viewport.project([this.positions[index]])[0], this.canvas.getBoundingClientRect()];
    this.#showImageTooltip(index, { clientX: left + x + 24, clientY: top + y });
  }

  // For a screen reader.
  describeImage(index) {
    const { caption, name } = this.gallery[index];
    const neuronValue = this.values && `Chosen neuron: ${this.values[index].toFixed(1)}.`;
    return [caption ?? name, this.#coloring.describeImage?.(index) ?? neuronValue].filter(Boolean).join(" ");
  }

  scheduleDraw() {
    this.#frameId ??= requestAnimationFrame(() => {
      this.#frameId = null;
      if (!this.canvas.clientWidth) return; // another view is open
      const { order, focusedIndex, viewport } = this;
      const [points, clusters] = [viewport.project(this.positions), this.controls.areWordsShown ? this.clusters : []];
      this.painter.drawFrame({ points, order, focusedIndex, clusters, coloring: this.#coloring, selection: this.#selection, marker: this.#marker });
      this.controls.updateZoomControls();
    });
  }

  #findImage(point) {
    const thumbnailIndex = this.painter.findThumbnail(point);
    if (thumbnailIndex !== undefined) return thumbnailIndex;
    const distances = this.viewport.project(this.positions).map((other) => computeDistance(other, point));
    const index = findMinimumIndex(distances);
    return distances[index] <= HIT_RADIUS_PIXELS ? index : null;
  }

  #findEnclosedImages(polygon) {
    const [path, unscaledContext] = [createPolygonPath(polygon), h("canvas").getContext("2d")];
    return this.viewport.project(this.positions).flatMap((point, index) => (unscaledContext.isPointInPath(path, ...point) ? [index] : []));
  }

  #updateTooltip(index, event) {
    this.canvas.classList.toggle("on-point", index !== null);
    if (index === null) hideTooltip();
    else this.#showImageTooltip(index, event);
  }

  #showImageTooltip(index, clientPoint) {
    const image = this.gallery[index];
    const createList = (activations) => this.neuronList.createActivationList(activations);
    showTooltip(
      clientPoint,
      h("img", { src: image.url, alt: "" }),
      h("h3", {}, image.captionBy === "model" ? "The model's caption" : "Caption from its source"),
      h("p", {}, image.caption ?? "Not written yet."),
      ...(this.#coloring.describeImage ? [h("h3", {}, "Colour"), h("p", {}, this.#coloring.describeImage(index))] : []),
      h("h3", {}, "Strongest neurons"),
      createList(image.neurons.slice(0, 3)),
      ...(this.values ? [h("h3", {}, "Chosen neuron"), createList([[this.state.selectedNeuron, this.values[index]]])] : []),
    );
  }
}
