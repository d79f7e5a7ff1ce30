// A sweep's sample series, and the real renders nearest to its edited activations.

import { discardStaleResults, server } from "./api.js";
import { h } from "./dom.js";
import { createErrorMessage, createHint } from "./study-elements.js";

export class RendersPanel {
  #samples = h("div", { id: "samples" });
  #title = h("h3", { tabIndex: -1 });
  #nearest = h("div", { id: "nearest" });
  #fetchRenders = discardStaleResults(server.renders);
  #renders = null;

  constructor() {
    const hint = createHint("Each row is a source, then the real renders that it most resembles in the tower after the PCA swap. The number is the distance to the nearest; neighbouring real renders are about 1 apart.");
    this.element = h("section", { id: "study-renders" }, h("h3", {}, "Sample renders"), this.#samples, this.#title, this.#nearest, hint);
    addEventListener("steerscope-reconnected", () => this.sweep && !this.#renders && this.#load());
  }

  show({ encoder, attribute, protocol }, sweep, rank) {
    const isNewSweep = sweep !== this.sweep;
    Object.assign(this, { sweep, rank, sweepKey: [encoder, attribute, protocol] });
    this.#title.textContent = `Real renders nearest the edit at K = ${rank}`;
    if (isNewSweep) this.#load();
    else if (this.#renders) this.#showRenders();
  }

  async #load() {
    this.#renders = null;
    this.#samples.replaceChildren();
    this.#nearest.replaceChildren(createHint("Rendering…"));
    this.#nearest.ariaBusy = true;
    const response = await this.#fetchRenders(this.sweepKey);
    this.#nearest.ariaBusy = false;
    if (response.error) return this.#nearest.replaceChildren(createErrorMessage(`The renders did not load. ${response.error}`, () => this.#retry()));
    this.#renders = response;
    this.#samples.replaceChildren(...response.samples.map((sample) => this.#createFigure(sample)));
    this.#showRenders();
  }

  #retry() {
    this.#title.focus(); // the Retry button is about to be removed
    this.#load();
  }

  #showRenders() {
    const { ranks, examples } = this.sweep.likeness;
    const rankIndex = ranks.indexOf(this.rank);
    const createFigure = (index) => this.#createFigure(this.#renders.pictures[index]);
    const rows = examples.map(({ source, nearest, distance }) => {
      const arrow = h("span", { className: "arrow" }, "→", h("small", {}, distance[rankIndex].toFixed(1)));
      return h("div", { className: "likeness" }, createFigure(source), arrow, nearest[rankIndex].map(createFigure));
    });
    this.#nearest.replaceChildren(...rows);
  }

  #createFigure({ url, object, size, yaw }) {
    const label = this.sweep.attribute === "size" ? size : `${Math.round(yaw)}°`;
    return h("figure", {}, h("img", { src: url, alt: `Render of a ${object}` }), h("figcaption", {}, h("span", {}, `${object} `), String(label)));
  }
}
