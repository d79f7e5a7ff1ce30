// The map's controls and its key, with the requests for the layers that they show.

import { discardStaleResults, server } from "./api.js";
import { $, h, setNotice } from "./dom.js";
import { formatCount } from "./format.js";
import { createProbeColoring, createSourceColoring } from "./map-colorings.js";
import { ZOOM_STEP } from "./map-keyboard.js";
import { computeDistance } from "./viewport.js";

const PROBE_PREFIX = "probe:";

export class MapControls {
  #probes = null; // by attribute, once they have loaded
  #fetchProbes = discardStaleResults(() => server.map("probes"));
  #title = h("h2", { id: "map-coloring-title" });
  #key = h("div", { id: "map-key", role: "group", ariaLabel: "Key of the map's colours", hidden: true });
  #zoomHint = h("p", { id: "map-zoom-hint", className: "hint" }, "Zoom in for pictures");
  #coloringSelect = h("select", { id: "map-coloring", onchange: ({ target }) => this.selectColoring(target.value) });
  #wordSelect = h("select", { id: "map-word", ariaLabel: "Go to a word on the map", onchange: ({ target }) => this.#showCluster(target.value) });
  #wordCheckbox = h("input", { id: "map-words", type: "checkbox", checked: true, onchange: () => this.map.scheduleDraw() });
  #wordControls = h("span", { hidden: true }, h("label", {}, this.#wordCheckbox, "Model-labelled words"), this.#wordSelect);

  constructor(map) {
    this.map = map;
    const { attributes, hasGalleryProbes } = map.state.overview;
    const createProbeOption = (name) =>
      h("option", { value: PROBE_PREFIX + name, disabled: !hasGalleryProbes }, `${name} probe${hasGalleryProbes ? "" : " (rebuild the bundle)"}`);
    this.#coloringSelect.append(new Option("neuron"), new Option("source"), ...Object.keys(attributes).map(createProbeOption));
    const createZoomButton = (id, ariaLabel, text, factor) =>
      h("button", { id, ariaLabel, title: ariaLabel, className: "icon", onclick: () => map.viewport.zoomBy(factor) }, text);
    const zoomButtons = [createZoomButton("zoom-out", "Zoom out", "−", 1 / ZOOM_STEP), createZoomButton("zoom-in", "Zoom in", "+", ZOOM_STEP)];
    const zoomControls = h("span", { id: "map-zoom" }, zoomButtons);
    $("map-title").after(this.#title);
    $("map").before(h("div", { id: "map-toolbar" }, h("label", {}, "Colour by", this.#coloringSelect), this.#wordControls, zoomControls));
    $("map").append(this.#zoomHint);
    $("map").after(this.#key);
    $("lasso").onclick = () => this.setLassoMode(!map.viewport.isLassoMode);
    $("reset-zoom").onclick = () => {
      map.canvas.focus(); // this button is about to be hidden
      map.viewport.reset();
    };
    this.#loadClusters();
  }

  get areWordsShown() {
    return this.#wordCheckbox.checked;
  }

  setLassoMode(isEnabled) {
    $("lasso").ariaPressed = this.map.viewport.isLassoMode = isEnabled;
    this.map.canvas.classList.toggle("lassoing", isEnabled);
  }

  updateZoomControls() {
    const { isTransformed } = this.map.viewport;
    $("reset-zoom").toggleAttribute("hidden", !isTransformed);
    this.#zoomHint.toggleAttribute("hidden", isTransformed);
  }

  // `value` is that of an option of the "Colour by" list.
  async selectColoring(value) {
    this.#coloringSelect.value = value;
    if (value.startsWith(PROBE_PREFIX) && !this.#probes) {
      this.#key.replaceChildren("Reading the probes…");
      this.#key.hidden = false;
      const { probes, error } = await this.#fetchProbes();
      this.#probes = probes;
      if (error) setNotice(error);
      // The user may have chosen another coloring meanwhile.
      const { value: latest } = this.#coloringSelect;
      return this.selectColoring(error && latest.startsWith(PROBE_PREFIX) ? "neuron" : latest);
    }
    const attribute = value.slice(PROBE_PREFIX.length);
    const coloring = value === "neuron" ? null : value === "source" ? createSourceColoring(this.map.gallery) : createProbeColoring(attribute, this.#probes[attribute]);
    this.map.setColoring(coloring);
    this.#showKey(coloring);
  }

  // The neuron list owns the title and the key of a neuron's coloring, for which `coloring` is null.
  #showKey(coloring) {
    $("map-panel").classList.toggle("has-categories", Boolean(coloring));
    $("map-panel").setAttribute("aria-labelledby", coloring ? this.#title.id : "map-title");
    this.#key.hidden = !coloring;
    if (!coloring) return;
    this.#title.textContent = `${this.map.gallery.length.toLocaleString("en")} images, coloured by ${coloring.title}`;
    const palette = coloring.getPalette((name) => `var(--${name})`);
    const createEntry = ({ label, colorIndex, images }) =>
      h(
        "button",
        { title: "List the neurons that set these images apart", disabled: images.length === this.map.gallery.length, onclick: () => this.#selectImages(images, `of “${label}”`) },
        h("i", { style: `background: ${palette[colorIndex]}` }),
        `${label} (${images.length.toLocaleString("en")})`,
      );
    this.#key.replaceChildren(...coloring.key.map(createEntry), coloring.note ?? "");
  }

  #selectImages(images, description) {
    this.map.state.filterNeurons({ images }, `What sets the ${formatCount(images.length, "image")} ${description} apart`);
  }

  async #loadClusters() {
    const { clusters } = await server.map("clusters");
    if (!clusters) return addEventListener("steerscope-reconnected", () => this.#loadClusters(), { once: true });
    const words = clusters.map(({ word }) => word).sort((first, second) => first.localeCompare(second));
    this.#wordSelect.replaceChildren(new Option("Go to…", ""), ...words.map((word) => new Option(word)));
    this.#wordControls.hidden = !clusters.length;
    this.map.setClusters(clusters);
  }

  // This is also the keyboard's equivalent of the lasso.
  #showCluster(word) {
    const { map } = this;
    const cluster = map.clusters.find((candidate) => candidate.word === word);
    if (!cluster) return map.viewport.reset();
    map.showRegion(cluster.center, cluster.radius);
    const images = [...map.positions.keys()].filter((index) => computeDistance(map.positions[index], cluster.center) <= cluster.radius);
    this.#selectImages(images, `around “${word}”`);
  }
}
