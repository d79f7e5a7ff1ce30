// The gallery images that are most like an upload, in a row under the map.

import { $, h } from "./dom.js";
import { formatDecimal } from "./format.js";

const SIMILARITY_DEFINITION = "Similarity is the cosine between two images' neuron activations, from −1 to 1.";

export class NeighborStrip {
  #element = h("div", { id: "map-neighbors", role: "status" });

  constructor(state) {
    this.state = state;
    $("map").after(this.#element);
  }

  // A falsy `placement` empties the row.
  showPlacement(placement) {
    if (!placement) return this.#element.replaceChildren();
    const { neighbors, similarities, isNear, threshold } = placement;
    const createButton = (index, rank) => {
      const { url, name, caption } = this.state.overview.gallery[index];
      const title = caption ?? name;
      return h("button", { title, onclick: () => this.state.selectImage(index) }, h("img", { src: url, alt: title }), formatDecimal(similarities[rank]));
    };
    const message = isNear
      ? h("p", { className: "hint" }, h("strong", {}, "The gallery images nearest to your upload. "), SIMILARITY_DEFINITION)
      : h(
          "p",
          { className: "warning" },
          h("strong", {}, "No gallery image is near your upload, "),
          `so its position means little. The highest cosine similarity of their neuron activations is under ${formatDecimal(threshold)}.`,
        );
    this.#element.replaceChildren(h("div", {}, neighbors.map(createButton)), message);
  }
}
