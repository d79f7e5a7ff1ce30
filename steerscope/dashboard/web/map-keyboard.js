// The keyboard's route to the map's points. The canvas is one tab stop, with a cursor that moves between images.

import { h } from "./dom.js";
import { computeDistance, findMinimumIndex } from "./viewport.js";

export const ZOOM_STEP = 2;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const RANK_STEPS = { PageDown: 1, PageUp: -1 };
const ZOOM_FACTORS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP };
const SIDEWAYS_PENALTY = 2;
const INSTRUCTIONS = "Arrows: next image · Home, Page Down: by strength · Enter: open · + − 0: zoom";

export function bindMapKeys(map) {
  const { canvas, viewport } = map;
  const status = h("p", { id: "map-status", className: "visually-hidden", role: "status" });
  canvas.after(h("p", { id: "map-instructions", className: "hint" }, INSTRUCTIONS), status);
  const ariaLabel = `Map of ${map.positions.length.toLocaleString("en")} images, close where the same neurons fire`;
  Object.assign(canvas, { tabIndex: 0, role: "application", ariaLabel });
  canvas.setAttribute("aria-describedby", "map-instructions");

  const moveCursor = (index) => {
    map.focusImage(index);
    status.textContent = index === null ? "" : map.describeImage(index);
  };
  canvas.onblur = () => moveCursor(null);
  canvas.onpointerdown = () => moveCursor(null);
  canvas.onkeydown = (event) => {
    const { key } = event;
    const { focusedIndex: index, order } = map;
    if (event.ctrlKey || event.metaKey || event.altKey) return; // the browser's own zoom and history
    const points = viewport.project(map.positions);
    if (key in DIRECTIONS) moveCursor(index === null ? findStartIndex(map, points) : findNextIndex(points, index, DIRECTIONS[key]));
    // The arrows may never reach an image that lies on another, but the ranking reaches all.
    else if (key in RANK_STEPS) moveCursor(order[order.indexOf(index) + RANK_STEPS[key]] ?? index);
    else if (key === "Home") moveCursor(order[0]);
    else if (key in ZOOM_FACTORS) viewport.zoomBy(ZOOM_FACTORS[key], points[index]);
    else if (key === "0") viewport.reset();
    else if (key === "Escape" && index !== null) moveCursor(null);
    else if ((key === "Enter" || key === " ") && index !== null) map.state.selectImage(index);
    else return;
    event.preventDefault();
  };
}

// The image nearest to the marker if that is in view, and otherwise to the center.
function findStartIndex({ marked, viewport, canvas }, points) {
  const marker = marked && viewport.project([marked])[0];
  const target = marker && viewport.containsPoint(marker, 0) ? marker : [canvas.clientWidth / 2, canvas.clientHeight / 2];
  return findMinimumIndex(points.map((point) => computeDistance(point, target)));
}

// The nearest image in the half-plane of the unit vector, preferring those straight ahead.
function findNextIndex(points, index, [unitX, unitY]) {
  const costs = points.map(([x, y]) => {
    const [deltaX, deltaY] = [x - points[index][0], y - points[index][1]];
    const forward = deltaX * unitX + deltaY * unitY;
    return forward > 0 ? forward + SIDEWAYS_PENALTY * Math.abs(deltaX * unitY - deltaY * unitX) : Infinity;
  });
  return findMinimumIndex(costs, index);
}
