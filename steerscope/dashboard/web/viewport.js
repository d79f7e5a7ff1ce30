// Pan, zoom, pinch and lasso gestures on an element, and the projection of data coordinates (y up) to its pixels.

const MARGIN = 0.05;
const MIN_ZOOM = 0.5;
const MAX_ZOOM = 1000;
const DRAG_THRESHOLD_PIXELS = 4; // a press that moves no further is a click
const VISIBLE_INSET_PIXELS = 24;

export class Viewport {
  isLassoMode = false;
  dragPath = null; // the points of the one-pointer press in progress, in pixels
  zoom = 1;
  #offset = [0, 0]; // in fractions of the element, so that a resize preserves the view
  #pointers = new Map(); // the position of each pressed pointer, by id

  // `callbacks` is `{ onChange, onHover, onClick, onLasso }`.
  constructor(element, positions, callbacks) {
    Object.assign(this, { element, callbacks });
    this.bounds = [0, 1].map((axis) => computePaddedRange(positions.map((position) => position[axis])));
    element.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    element.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    element.addEventListener("pointerup", (event) => this.#handlePointerEnd(event));
    element.addEventListener("pointercancel", (event) => this.#handlePointerEnd(event));
    // `touch-action` lets one finger scroll the page, and Safari would let two.
    element.addEventListener("touchmove", (event) => event.touches.length > 1 && event.cancelable && event.preventDefault(), { passive: false });
  }

  get isTransformed() {
    return this.zoom !== 1 || this.#offset.some(Boolean);
  }

  reset() {
    this.#centerOn([0.5, 0.5], 1);
  }

  // `anchor`, in pixels, stays fixed. The default is the center.
  zoomBy(factor, anchor) {
    const zoom = clipValue(this.zoom * factor, MIN_ZOOM, MAX_ZOOM);
    const fixed = anchor ? this.#normalizePoint(anchor) : [0.5, 0.5];
    this.#offset = this.#offset.map((offset, axis) => fixed[axis] + ((offset - fixed[axis]) * zoom) / this.zoom);
    this.zoom = zoom;
    this.callbacks.onChange();
  }

  // Centers the data coordinates `position`.
  moveTo([x, y], zoom = this.zoom) {
    const [[left, right], [bottom, top]] = this.bounds;
    this.#centerOn([(x - left) / (right - left), (top - y) / (top - bottom)], clipValue(zoom, MIN_ZOOM, MAX_ZOOM));
  }

  // Pans only if `position` is outside the view. A hidden element has no view.
  reveal(position) {
    const [point] = this.project([position]);
    if (this.isTransformed && this.element.clientWidth && !this.containsPoint(point, -VISIBLE_INSET_PIXELS)) this.moveTo(position);
  }

  containsPoint([x, y], margin) {
    return x >= -margin && y >= -margin && x <= this.element.clientWidth + margin && y <= this.element.clientHeight + margin;
  }

  // The zoom at which the view spans `radius`, in data units, on each side of its center.
  getZoomForRadius(radius) {
    return Math.min(...this.bounds.map(([low, high]) => (high - low) / (2 * radius)));
  }

  // Returns pixels from the element's top left.
  project(positions) {
    const [[left, right], [bottom, top]] = this.bounds;
    const { clientWidth, clientHeight } = this.element;
    return positions.map((position) => [
      clientWidth * ((this.zoom * (position[0] - left)) / (right - left) + this.#offset[0]),
      clientHeight * ((this.zoom * (top - position[1])) / (top - bottom) + this.#offset[1]),
    ]);
  }

  #centerOn(fractions, zoom) {
    this.zoom = zoom;
    this.#offset = fractions.map((fraction) => 0.5 - zoom * fraction);
    this.callbacks.onChange();
  }

  #panBy(delta) {
    this.#offset = this.#normalizePoint(delta).map((fraction, axis) => this.#offset[axis] + fraction);
  }

  #getPointerPosition({ clientX, clientY }) {
    const { left, top } = this.element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #normalizePoint([x, y]) {
    return [x / this.element.clientWidth, y / this.element.clientHeight];
  }

  #handleWheel(event) {
    event.preventDefault();
    // A pinch on a trackpad arrives as small wheel steps with `ctrlKey`.
    const delta = clipValue(event.deltaY * (event.ctrlKey ? 5 : 1), -100, 100);
    this.zoomBy(Math.exp(-delta / 500), this.#getPointerPosition(event));
  }

  #handlePointerDown(event) {
    if (event.button) return;
    const point = this.#getPointerPosition(event);
    this.element.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, point);
    this.dragPath = this.#pointers.size === 1 ? [point] : null;
  }

  #handlePointerMove(event) {
    const [previous, point] = [this.#pointers.get(event.pointerId), this.#getPointerPosition(event)];
    if (!previous) return this.callbacks.onHover(event, point);
    const delta = point.map((coordinate, axis) => coordinate - previous[axis]);
    if (this.dragPath?.length === 1 && Math.hypot(...delta) <= DRAG_THRESHOLD_PIXELS) return;
    this.#pointers.set(event.pointerId, point);
    this.dragPath?.push(point);
    if (!(this.isLassoMode && this.dragPath)) this.#panBy(delta.map((length) => length / this.#pointers.size));
    if (this.#pointers.size !== 2) return this.callbacks.onChange();
    const other = [...this.#pointers.values()].find((candidate) => candidate !== point);
    const midpoint = point.map((coordinate, axis) => (coordinate + other[axis]) / 2);
    this.zoomBy((computeDistance(point, other) || 1) / (computeDistance(previous, other) || 1), midpoint);
  }

  #handlePointerEnd({ pointerId, type }) {
    const path = type === "pointerup" && this.dragPath;
    if (!this.#pointers.delete(pointerId)) return;
    this.dragPath = null;
    if (path?.length === 1) this.callbacks.onClick(path[0]);
    else if (path && this.isLassoMode) this.callbacks.onLasso(path);
    this.callbacks.onChange();
  }
}

export const computeDistance = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);

// It is `defaultIndex` unless another value is smaller.
export const findMinimumIndex = (values, defaultIndex = 0) => values.reduce((best, value, index) => (value < values[best] ? index : best), defaultIndex);

export const clipValue = (value, low, high) => Math.min(Math.max(value, low), high);

function computePaddedRange(values) {
  const [low, high] = [Math.min, Math.max].map((select) => values.reduce((extreme, value) => select(extreme, value)));
  const margin = MARGIN * (high - low) || 1;
  return [low - margin, high + margin];
}
