// The dialog in which a clamp's region is painted. A region is a list of boxes, in fractions of the image.

import { $ } from "./dom.js";
import { ImageOverlay } from "./image-overlay.js";

const BRUSH_RADIUS = 0.07; // as a fraction of the image
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const getPatchCenter = (patch, gridSize) => [((patch % gridSize) + 0.5) / gridSize, (Math.floor(patch / gridSize) + 0.5) / gridSize];

function containsPatch(region, patch, gridSize) {
  const [x, y] = getPatchCenter(patch, gridSize);
  return region.some(([left, top, right, bottom]) => left <= x && x < right && top <= y && y < bottom);
}

// Dims the patches outside `region`.
export function createRegionLayer(region, gridSize) {
  return region && { gridSize, getColor: (patch) => !containsPatch(region, patch, gridSize) && [13, 15, 21, 150] };
}

export class RegionEditor {
  #mask = []; // whether each patch is painted
  #brush = [0.5, 0.5]; // the keyboard's brush, in fractions of the image

  constructor(gridSize) {
    this.gridSize = gridSize;
    this.overlay = new ImageOverlay($("painting"));
    const { element } = this.overlay;
    element.onpointerdown = element.onpointermove = (event) => {
      if (event.buttons !== 1) return;
      event.preventDefault();
      this.#applyBrush(this.overlay.getPointerPosition(event), event.shiftKey);
    };
    Object.assign(element, { tabIndex: 0, role: "application", ariaLabel: "Region: the arrow keys move the brush, and Space paints" });
    element.onkeydown = (event) => this.#handleKey(event);
    element.onfocus = element.onblur = () => this.#render();
    $("unpaint").onclick = () => {
      this.#mask.fill(false);
      this.#render();
    };
  }

  // Calls `onConfirm` with the boxes, or with null for the whole image. It is not called on cancel.
  open(url, region, onConfirm) {
    $("painting").src = url;
    this.#mask = Array.from({ length: this.gridSize ** 2 }, (_, patch) => containsPatch(region ?? [], patch, this.gridSize));
    $("paint-done").onclick = () => onConfirm(convertMaskToBoxes(this.#mask, this.gridSize));
    $("paint-all").onclick = () => onConfirm(null);
    this.#render();
    $("painter").showModal();
  }

  #handleKey(event) {
    const direction = ARROW_DIRECTIONS[event.key];
    if (!(direction || event.key === " ") || event.altKey) return;
    event.preventDefault();
    if (!direction) return this.#applyBrush(this.#brush, event.shiftKey);
    this.#brush = this.#brush.map((position, axis) => Math.min(Math.max(position + direction[axis] * BRUSH_RADIUS, 0), 1));
    this.#render();
  }

  #isUnderBrush(patch, point) {
    const [x, y] = getPatchCenter(patch, this.gridSize);
    return Math.hypot(x - point[0], y - point[1]) < Math.max(BRUSH_RADIUS, 0.75 / this.gridSize);
  }

  #applyBrush(point, isErasing) {
    if (!point) return;
    this.#mask = this.#mask.map((isPainted, patch) => (this.#isUnderBrush(patch, point) ? !isErasing : isPainted));
    this.#render();
  }

  #render() {
    this.overlay.setLayer("mask", { gridSize: this.gridSize, getColor: (patch) => this.#mask[patch] && [99, 91, 255, 150] });
    const getBrushColor = (patch) => this.#isUnderBrush(patch, this.#brush) && [255, 0, 200, 110];
    this.overlay.setLayer("brush", this.overlay.element.matches(":focus-visible") && { gridSize: this.gridSize, getColor: getBrushColor });
    $("paint-done").disabled = !this.#mask.includes(true);
  }
}

// Run-length encodes each row, and merges a run with an equal run above it.
function convertMaskToBoxes(mask, gridSize) {
  const boxes = [];
  for (let row = 0; row < gridSize; row++) {
    const bits = mask.slice(row * gridSize, (row + 1) * gridSize).map(Number).join("");
    for (const { index: left, 0: run } of bits.matchAll(/1+/g)) {
      const boxAbove = boxes.find((box) => box[0] === left && box[2] === left + run.length && box[3] === row);
      if (boxAbove) boxAbove[3]++;
      else boxes.push([left, row, left + run.length, row + 1]);
    }
  }
  return boxes.map((box) => box.map((edge) => +(edge / gridSize).toFixed(3)));
}
