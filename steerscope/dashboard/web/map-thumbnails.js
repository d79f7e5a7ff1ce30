// The thumbnails of a zoomed map: which images get one, and their bitmaps.

import { h } from "./dom.js";
import { clipValue } from "./viewport.js";

const MIN_THUMBNAIL_ZOOM = 1.8;
const [MIN_SIZE, MAX_SIZE] = [42, 76]; // pixels
const GAP = 3;
const MAX_CACHED_BITMAPS = 1000; // at 92 kB each on a screen of double density
const MAX_PENDING_LOADS = 4; // of a browser's six connections, so that other requests do not wait

// 0 where the map shows only dots.
export const getThumbnailSize = (zoom) => (zoom < MIN_THUMBNAIL_ZOOM ? 0 : Math.round(clipValue(28 * Math.sqrt(zoom), MIN_SIZE, MAX_SIZE)));

// Greedily, those of `indices` whose square of `size` around `points[index]` overlaps no earlier one.
// It covers the points outside the view too, so that panning does not change the result.
export function selectNonOverlapping(indices, points, size) {
  const [spacing, cells, selected] = [size + GAP, new Map(), []]; // a cell of that spacing holds at most one
  const overlapsSelected = (point, key) => {
    for (const offset of NEIGHBOR_OFFSETS) {
      const other = cells.get(key + offset);
      if (other && Math.abs(other[0] - point[0]) < spacing && Math.abs(other[1] - point[1]) < spacing) return true;
    }
    return false;
  };
  for (const index of indices) {
    const point = points[index];
    const key = Math.floor(point[1] / spacing) * ROW_STRIDE + Math.floor(point[0] / spacing);
    if (overlapsSelected(point, key)) continue;
    cells.set(key, point);
    selected.push(index);
  }
  return selected;
}

const ROW_STRIDE = 2 ** 18; // more than the columns at the largest zoom
const NEIGHBOR_OFFSETS = [0, -1, 1].flatMap((row) => [0, -1, 1].map((column) => row * ROW_STRIDE + column));

// Square bitmaps by URL, loaded only for the current view.
export class BitmapCache {
  #bitmaps = new Map(); // least recently requested first; null after a failed load
  #pendingUrls = new Set();
  #requestedUrls = [];

  constructor(onLoad) {
    this.onLoad = onLoad;
  }

  get isIdle() {
    return !this.#pendingUrls.size;
  }

  // Returns the bitmap of each of `urls`, or a falsy value until it has loaded.
  requestBitmaps(urls) {
    this.#requestedUrls = urls;
    this.#startLoads();
    return urls.map((url) => {
      const bitmap = this.#bitmaps.get(url);
      if (this.#bitmaps.delete(url)) this.#bitmaps.set(url, bitmap);
      return bitmap;
    });
  }

  forgetFailures() {
    for (const [url, bitmap] of this.#bitmaps) if (!bitmap) this.#bitmaps.delete(url);
  }

  #startLoads() {
    for (const url of this.#requestedUrls) {
      if (this.#pendingUrls.size === MAX_PENDING_LOADS) return;
      if (!this.#bitmaps.has(url) && !this.#pendingUrls.has(url)) this.#loadBitmap(url);
    }
  }

  async #loadBitmap(url) {
    this.#pendingUrls.add(url);
    this.#bitmaps.set(url, await loadSquareBitmap(url).catch(() => null));
    this.#pendingUrls.delete(url);
    if (this.#bitmaps.size > MAX_CACHED_BITMAPS + this.#requestedUrls.length) {
      const [[oldestUrl, oldest]] = this.#bitmaps;
      oldest?.close();
      this.#bitmaps.delete(oldestUrl);
    }
    this.#startLoads();
    this.onLoad();
  }
}

async function loadSquareBitmap(url) {
  const image = h("img", { src: url });
  await image.decode();
  const { naturalWidth: width, naturalHeight: height } = image;
  const [side, size] = [Math.min(width, height), Math.round(MAX_SIZE * Math.min(devicePixelRatio, 2))];
  return createImageBitmap(image, (width - side) / 2, (height - side) / 2, side, side, { resizeWidth: size, resizeHeight: size, resizeQuality: "medium" });
}
