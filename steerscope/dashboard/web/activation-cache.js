// Each neuron's activations on the gallery. A listed neuron is prefetched, so selecting it needs no round trip.

import { server } from "./api.js";
import { decodeBase64 } from "./map-overview.js";

const MAX_PREFETCHED_VALUES = 300_000; // in one request: a page of 60 neurons on 5,000 images

export class ActivationCache {
  #columns = new Map(); // neuron id -> promise of its quantized column

  constructor(imageCount) {
    this.maxPrefetchCount = Math.ceil(MAX_PREFETCHED_VALUES / imageCount);
  }

  prefetch(ids) {
    const missingIds = ids.slice(0, this.maxPrefetchCount).filter((id) => !this.#columns.has(id));
    if (!missingIds.length) return;
    const pendingResponse = server.columns({ neurons: missingIds });
    const extractColumn = async (id, index) => {
      const response = await pendingResponse;
      if (response.columns) return response.columns[index];
      this.#columns.delete(id);
      return response;
    };
    missingIds.forEach((id, index) => this.#columns.set(id, extractColumn(id, index)));
  }

  // Resolves to `{ values }` or `{ error }`.
  async getActivations(id) {
    this.prefetch([id]);
    const { error, top: maxValue, shares: base64 } = await this.#columns.get(id);
    if (error) return { error };
    const quantized = new Uint16Array(decodeBase64(base64));
    return { values: Array.from(quantized, (level) => (maxValue * level) / 0xffff) };
  }
}
