// Draws one frame of the map on its canvas.

import { BitmapCache, getThumbnailSize, selectNonOverlapping } from "./map-thumbnails.js";
import { computeDistance } from "./viewport.js";

const DENSE_POINT_COUNT = 1000; // above this, dots are drawn smaller
const MIN_ROUND_DIAMETER = 4; // a smaller dot is a square, which is quicker to draw
const UNSELECTED_ALPHA = 0.25;
const MARKER_DIAMETER = 22;
const UPLOAD_OFFSET = 1.3; // in thumbnails
const DOTS_OVER_WORDS_COUNT = 20; // a word must not hide a neuron's top images
const WORD_HEIGHT = 16;
const WORD_SPACING = [14, 14]; // the least horizontal and vertical gaps between words, in pixels
const WORD_SPACING_OVER_THUMBNAILS = [50, 60];

export class MapPainter {
  thumbnails = []; // the `{ index, point, size }` of those in the last frame
  words = []; // the clusters whose words are in the last frame

  constructor(canvas, viewport, gallery, onBitmapLoad) {
    Object.assign(this, { canvas, viewport, gallery, context: canvas.getContext("2d") });
    this.bitmapCache = new BitmapCache(onBitmapLoad);
  }

  // `order` has the image indices by descending weight, and `points` their positions in pixels.
  // `marker` is `{ position, index }` for a gallery image, and `{ position, neighbors, url }` for an upload.
  drawFrame({ points, coloring, order, selection, marker, focusedIndex, clusters }) {
    const { canvas, context, viewport } = this;
    const style = getComputedStyle(canvas);
    const getColor = (name) => style.getPropertyValue(`--${name}`);
    this.#clearCanvas();
    const scene = { points, coloring, order, selection, palette: coloring.getPalette(getColor), getColor };
    const size = getThumbnailSize(viewport.zoom);
    const markerPoint = marker && viewport.project([marker.position])[0];
    // An upload lands almost on its best match, so its thumbnail stands above its position and leaves that visible.
    const uploadPoint = marker?.url && size ? [markerPoint[0], markerPoint[1] - UPLOAD_OFFSET * size] : null;

    this.#drawDots(scene, order);
    Object.assign(context, { strokeStyle: getColor("accent"), lineWidth: 1.5 });
    for (const index of marker?.neighbors ?? []) context.stroke(createPolygonPath([markerPoint, points[index]]));
    const pinned = [focusedIndex, uploadPoint ? points.length : marker?.index, ...(marker?.neighbors ?? [])];
    this.#drawThumbnails({ ...scene, points: uploadPoint ? [...points, uploadPoint] : points }, size, pinned, marker?.url);
    this.#drawWords(clusters, size ? WORD_SPACING_OVER_THUMBNAILS : WORD_SPACING, uploadPoint ?? markerPoint, size || MARKER_DIAMETER, getColor);
    if (!size && !coloring.key) this.#drawDots(scene, order.slice(0, DOTS_OVER_WORDS_COUNT).filter((index) => coloring.weights[index] > 0.5));
    if (marker) this.#drawOutline(uploadPoint ?? markerPoint, size, getColor("text"));
    if (uploadPoint) this.#drawStem([uploadPoint[0], uploadPoint[1] + size / 2], markerPoint, getColor);
    if (focusedIndex !== null) this.#drawOutline(points[focusedIndex], size, getColor("accent"));
    Object.assign(context, { strokeStyle: getColor("accent"), lineWidth: 1 });
    if (viewport.isLassoMode && viewport.dragPath) context.stroke(createPolygonPath(viewport.dragPath));
  }

  // The image whose thumbnail covers `point`, or undefined.
  findThumbnail([x, y]) {
    const covers = ({ point, size }) => Math.max(Math.abs(point[0] - x), Math.abs(point[1] - y)) <= size / 2;
    return this.thumbnails.find((thumbnail) => thumbnail.index < this.gallery.length && covers(thumbnail))?.index;
  }

  #clearCanvas() {
    const { canvas, context } = this;
    this.size = [canvas.clientWidth, canvas.clientHeight];
    const [width, height] = this.size.map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
  }

  #isVisible(point, margin) {
    return point[0] >= -margin && point[1] >= -margin && point[0] <= this.size[0] + margin && point[1] <= this.size[1] + margin;
  }

  // The first of `indices` is drawn on top.
  #drawDots({ points, coloring, selection, palette, getColor }, indices) {
    const { context } = this;
    const minDiameter = points.length > DENSE_POINT_COUNT ? 3.5 : 6;
    let [color, alpha] = []; // setting a style costs more than comparing it
    Object.assign(context, { strokeStyle: getColor("accent"), lineWidth: 1 });
    for (const index of indices.toReversed()) {
      if (!this.#isVisible(points[index], 8)) continue;
      const isSelected = selection?.has(index); // undefined without a selection
      const [nextColor, nextAlpha] = [palette[coloring.colorIndices[index]], isSelected === false ? UNSELECTED_ALPHA : 1];
      if (nextColor !== color) context.fillStyle = color = nextColor;
      if (nextAlpha !== alpha) context.globalAlpha = alpha = nextAlpha;
      const diameter = minDiameter + 7 * coloring.weights[index] ** 2;
      if (diameter < MIN_ROUND_DIAMETER && !isSelected) {
        context.fillRect(Math.round(points[index][0] - 1.5), Math.round(points[index][1] - 1.5), 3, 3);
        continue;
      }
      traceCircle(context, points[index], diameter);
      context.fill();
      if (isSelected) context.stroke();
    }
    context.globalAlpha = 1;
  }

  // The `pinned` indices come first, then the selection. The index after the gallery's is the upload's.
  #drawThumbnails({ points, coloring, order, selection, palette, getColor }, size, pinned, uploadUrl) {
    const { context } = this;
    const candidates = size ? [...pinned.filter(Number.isInteger), ...(selection ? order.filter((index) => selection.has(index)) : []), ...order] : [];
    const indices = selectNonOverlapping(candidates, points, size).filter((index) => this.#isVisible(points[index], size / 2));
    const bitmaps = this.bitmapCache.requestBitmaps(indices.map((index) => this.gallery[index]?.url ?? uploadUrl));
    this.thumbnails = indices.map((index) => ({ index, point: points[index], size }));
    this.thumbnails.forEach(({ index, point }, rank) => {
      const [left, top] = point.map((center) => Math.round(center - size / 2));
      const border = 2 + Math.round(2 * (coloring.weights[index] ?? 0));
      context.fillStyle = getColor("surface"); // hides the dots under a translucent thumbnail
      context.fillRect(left, top, size, size);
      context.globalAlpha = selection?.has(index) === false ? UNSELECTED_ALPHA : 1;
      context.fillStyle = palette[coloring.colorIndices[index]] ?? getColor("text");
      context.fillRect(left, top, size, size);
      if (bitmaps[rank]) context.drawImage(bitmaps[rank], left + border, top + border, size - 2 * border, size - 2 * border);
      context.globalAlpha = 1;
    });
  }

  // `clusters` are in descending order of size. A word is left out if it would touch an earlier one or the marker.
  #drawWords(clusters, spacing, markerPoint, markerSize, getColor) {
    const { context } = this;
    Object.assign(context, { font: "600 12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    Object.assign(context, { fillStyle: getColor("text"), strokeStyle: getColor("surface"), lineWidth: 4, lineJoin: "round" });
    const points = this.viewport.project(clusters.map(({ position }) => position));
    const boxes = markerPoint ? [{ point: markerPoint, extent: spacing.map((gap) => markerSize - 2 * gap) }] : [];
    this.words = clusters.filter((cluster, rank) => {
      cluster.textWidth ??= context.measureText(cluster.word).width;
      const [point, extent] = [points[rank], [cluster.textWidth + 8, WORD_HEIGHT]];
      const touches = (box) => spacing.every((gap, axis) => Math.abs(box.point[axis] - point[axis]) < (box.extent[axis] + extent[axis]) / 2 + gap);
      if (boxes.some(touches)) return false;
      boxes.push({ point, extent });
      if (!this.#isVisible(point, 0)) return false;
      const x = Math.min(Math.max(point[0], extent[0] / 2), this.size[0] - extent[0] / 2);
      context.strokeText(cluster.word, x, point[1]);
      context.fillText(cluster.word, x, point[1]);
      return true;
    });
  }

  #drawStem(start, end, getColor) {
    const { context } = this;
    Object.assign(context, { strokeStyle: getColor("text"), fillStyle: getColor("surface"), lineWidth: 2.5 });
    context.stroke(createPolygonPath([start, end]));
    traceCircle(context, end, 8);
    context.fill();
    context.stroke();
  }

  // A square around the thumbnail at `point` if there is one, and otherwise a ring.
  #drawOutline(point, size, color) {
    const { context } = this;
    Object.assign(context, { strokeStyle: color, lineWidth: 2.5 });
    if (this.thumbnails.some((thumbnail) => computeDistance(thumbnail.point, point) < 1)) {
      return context.strokeRect(point[0] - size / 2 - 1, point[1] - size / 2 - 1, size + 2, size + 2);
    }
    traceCircle(context, point, MARKER_DIAMETER);
    context.stroke();
  }
}

export const createPolygonPath = (vertices) => new Path2D(`M${vertices.join("L")}Z`);

function traceCircle(context, point, diameter) {
  context.beginPath();
  context.arc(point[0], point[1], diameter / 2, 0, 2 * Math.PI);
}
