// The current image, with the selected neuron's heatmap and each patch's active neurons.

import { discardStaleResults, onReconnect, server } from "./api.js";
import { showCredit } from "./credits.js";
import { $, h, hideTooltip, showTooltip } from "./dom.js";
import { createHeatmapLayer, ImageOverlay } from "./image-overlay.js";
import { createRegionLayer } from "./region-editor.js";

const NO_NEURONS_MESSAGE = "None to list. High-norm patches and neurons that fire almost everywhere are left out.";

export class ImagePanel {
  currentImage = null;
  #isEncoded = false; // the server has the image's activations
  #isHeatmapHidden = false; // until another neuron or image is selected
  #hasFailed = false; // a request for them met a network fault
  #patchActivations = null; // for each patch, a list of `[id, value]`
  // A falsy request only discards the pending result.
  #fetchHeatmap = discardStaleResults(async (request) => request && server.heat(request));

  constructor(state, neuronList) {
    Object.assign(this, { state, neuronList });
    this.overlay = new ImageOverlay($("working-image"));
    const { element } = this.overlay;
    element.onpointermove = (event) => this.#updateTooltip(event);
    element.onpointerleave = hideTooltip;
    element.onclick = (event) => this.#selectPatch(this.#getPatchIndex(event));
    $("whole-image").onclick = () => this.#selectPatch(null);
    onReconnect(() => this.#hasFailed && this.#loadActivations());
  }

  setImage(image) {
    this.currentImage = image;
    this.#isEncoded = this.#isHeatmapHidden = false;
    this.#patchActivations = null;
    Object.assign($("working-image"), { src: image.url, alt: image.name });
    showCredit(image);
    this.#selectPatch(null);
    this.#updateHeatmap();
  }

  // `encoding` has the image's map position and top neurons.
  setEncoding(encoding) {
    if (this.#isEncoded) return;
    Object.assign(this.currentImage, encoding);
    this.#isEncoded = true;
    this.#selectPatch(null);
    this.#loadActivations();
  }

  async #loadActivations() {
    const image = this.currentImage;
    this.#hasFailed = false;
    this.#updateHeatmap();
    const response = await server.patches(image.source);
    this.#hasFailed ||= response.isOffline;
    if (image === this.currentImage) this.#patchActivations = response.patches;
  }

  // Shows the selected neuron's heat map, unless `isHidden`.
  showNeuron(isHidden) {
    this.#isHeatmapHidden = isHidden;
    this.#updateHeatmap();
  }

  async #updateHeatmap() {
    const neuron = this.#isHeatmapHidden ? null : this.state.selectedNeuron;
    this.overlay.setLayer("heatmap", null);
    $("heat-note").replaceChildren(this.#isHeatmapHidden ? "Click a neuron for its heat map." : "");
    const response = await this.#fetchHeatmap(this.#isEncoded && neuron !== null && { ...this.currentImage.source, neuron });
    if (!response) return;
    const { error, heat, largest: maxActivation } = response;
    if (error) {
      if (response.isOffline) this.#hasFailed = true;
      else this.#isEncoded = false;
      return $("heat-note").replaceChildren(error);
    }
    this.overlay.setLayer("heatmap", createHeatmapLayer(heat, response.maximum));
    const description = maxActivation ? `reaches ${maxActivation.toFixed(1)}` : "is silent";
    $("heat-note").replaceChildren(this.neuronList.createLabel(neuron), ` ${description}, before any edit`);
  }

  showRegion(region) {
    this.overlay.setLayer("region", createRegionLayer(region, this.state.overview.side));
  }

  #getPatchIndex(event) {
    const point = this.#patchActivations && this.overlay.getPointerPosition(event);
    if (!point) return null;
    const gridSize = Math.sqrt(this.#patchActivations.length);
    return Math.floor(point[1] * gridSize) * gridSize + Math.floor(point[0] * gridSize);
  }

  #updateTooltip(event) {
    const activations = this.#patchActivations?.[this.#getPatchIndex(event)];
    if (!activations) return hideTooltip();
    const content = activations.length ? this.neuronList.createActivationList(activations) : NO_NEURONS_MESSAGE;
    showTooltip(event, h("h3", {}, "On this patch (click to list)"), content);
  }

  // A null `selectedPatch` selects the whole image.
  #selectPatch(selectedPatch) {
    const isWholeImage = selectedPatch === null;
    const getColor = (patch) => patch === selectedPatch && [255, 0, 200, 255];
    this.overlay.setLayer("selection", !isWholeImage && { gridSize: Math.sqrt(this.#patchActivations.length), getColor });
    $("listed-title").textContent = isWholeImage ? "Its strongest neurons" : "The marked patch's neurons";
    $("whole-image").hidden = isWholeImage;
    const activations = isWholeImage ? this.currentImage.neurons : this.#patchActivations[selectedPatch];
    this.neuronList.showImageNeurons(activations, activations ? NO_NEURONS_MESSAGE : "Waiting for the model…");
  }
}
