// The selected neuron's top images under the map, and its dialog. Their data is in the bundle, so they need no model.

import { discardStaleResults, onReconnect, server } from "./api.js";
import { drawHistogram } from "./chart.js";
import { $, h } from "./dom.js";
import { bindArrowKeys } from "./focus.js";
import { formatDecimal } from "./format.js";
import { createHeatmapImage } from "./image-overlay.js";

const CLUSTERING_LABELS = { island: "An island", between: "Neither island nor smear", smear: "A smear" };

export class NeuronDetails {
  #summary = null; // null while it loads, or `{ error }`
  #fetchSummary = discardStaleResults(server.neuron);

  constructor(state, neuronList) {
    Object.assign(this, { state, neuronList, gallery: state.overview.gallery });
    $("show-card").onclick = () => this.open();
    $("clamp-chosen").onclick = () => state.clampNeuron(state.selectedNeuron);
    $("card-clamp").onclick = createCloseHandler(() => state.clampNeuron(state.selectedNeuron));
    bindArrowKeys($("top-images"));
    onReconnect(() => this.#summary?.error && this.loadNeuron(state.selectedNeuron));
  }

  async loadNeuron(id) {
    if (this.#summary?.neuron?.id === id) return;
    this.#summary = null;
    $("strip").hidden = false;
    this.#render();
    this.#summary = await this.#fetchSummary(id);
    this.#render();
  }

  open() {
    $("card").showModal();
    this.#render();
  }

  #render() {
    const summary = this.#summary;
    $("top-images").ariaBusy = $("card-body").ariaBusy = !summary;
    if (summary) this.#renderTopImages(summary);
    if (!$("card").open) return;
    const id = this.state.selectedNeuron;
    $("card-title").replaceChildren(this.neuronList.createLabel(id), h("span", { className: "hint" }, this.state.overview.names[id] ? " model-labelled" : " unnamed"));
    $("card-status").textContent = summary?.error ?? "";
    $("card-body").hidden = Boolean(summary?.error);
    if (summary?.neuron) this.#renderDialog(summary);
  }

  #renderTopImages({ examples = [], weak, error }) {
    const createButton = ({ image: index, activation, heat }) => {
      const label = `Activation ${activation.toFixed(1)} on ${this.gallery[index].name}`;
      return h("button", { onclick: () => this.state.selectImage(index), title: label, ariaLabel: label }, createHeatmapImage(this.gallery[index], heat));
    };
    const placeholder = h("p", { className: "hint" }, error ?? "It fires on no gallery image.");
    $("top-images").replaceChildren(...(examples.length ? examples.filter(({ strong }) => strong).map(createButton) : [placeholder]));
    $("strip-weak").hidden = !weak;
  }

  #renderDialog(summary) {
    const { hottest: maxActivation, neuron } = summary;
    const createExample = ({ image, activation, heat }) =>
      h(
        "button",
        { title: "Work on this image", onclick: createCloseHandler(() => this.state.selectImage(image)) },
        createHeatmapImage(this.gallery[image], heat),
        h("span", { className: "number" }, activation.toFixed(1)),
      );
    const createExamples = (isStrong) => {
      const buttons = summary.examples.filter(({ strong }) => strong === isStrong).map(createExample);
      return buttons.length ? buttons : [h("p", { className: "hint" }, "None in the gallery.")];
    };
    const createSimilarRow = ([id, cosine]) =>
      h("li", {}, this.neuronList.createButton(id, { hasThumbnails: true }), h("span", { className: "number" }, formatDecimal(cosine)));

    $("card-weak").hidden = !summary.weak;
    $("card-weak").textContent =
      `The gallery holds no strong example: its hottest patch is ${maxActivation?.toFixed(1)}, against ${neuron.scale.toFixed(1)} in training. ` +
      "These images may not show what the neuron is for.";
    $("card-hottest").textContent = maxActivation?.toFixed(1);
    $("card-strong").replaceChildren(...createExamples(true));
    $("card-weaker").replaceChildren(...createExamples(false));
    $("card-facts").replaceChildren(...Object.entries(describeStatistics(summary)).flatMap(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]));
    this.state.activationCache.prefetch(summary.similar.map(([id]) => id));
    $("card-similar").replaceChildren(...summary.similar.map(createSimilarRow));
    for (const element of $("card").querySelectorAll(".stored")) element.hidden = maxActivation === null;
    $("card-bare").hidden = maxActivation !== null;
    if (maxActivation !== null) drawHistogram($("card-histogram"), summary.histogram, neuron.scale);
  }
}

const createCloseHandler = (action) => () => {
  $("card").close();
  action();
};

function describeStatistics({ neuron, frequency, selectivity, shape: clustering, spread, steering }) {
  const { name, name_score: nameScore, scale, strength } = neuron;
  return {
    ...(nameScore !== null && { "Name score": `${formatDecimal(nameScore)}, its correlation with “${name}” on held-out images` }),
    "Fires on": `${(100 * frequency).toPrecision(2)}% of training patches`,
    Selectivity: `${selectivity.toFixed(3)}, which is 1 − its gallery mean / its activation on its third image`,
    "On the map": clustering ? `${CLUSTERING_LABELS[clustering]}: its top images are ${formatDecimal(spread)} times as far apart as random ones` : "Too few images to say",
    Scale: `${scale.toFixed(1)}, its largest activation in training. A clamp of strength 1 sets it to this.`,
    "Default strength": `${strength}. ${steering}`,
  };
}
