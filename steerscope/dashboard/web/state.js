// The explorer's state, and the actions that change it. Every update that spans panels is a method here.

import { ActivationCache } from "./activation-cache.js";
import { discardStaleResults, onReconnect, server } from "./api.js";
import { showCreditsDialog } from "./credits.js";
import { $, revealElement, setNotice } from "./dom.js";
import { findGroups } from "./edit-groups.js";
import { ExplorerHistory } from "./explorer-history.js";
import { ModelRun } from "./model-run.js";
import { UploadStore } from "./upload-store.js";
import { isEqual } from "./values.js";

const getOpenDialog = () => document.querySelector("#steerscope dialog[open]");

export class ExplorerState {
  panels = null; // from `createPanels` in main.js
  selectedNeuron = null;
  #fetchActivations = discardStaleResults((id) => this.activationCache.getActivations(id));
  #isNeuronLoaded = true;

  constructor(overview, router, gradio, options) {
    Object.assign(this, { overview, options });
    this.activationCache = new ActivationCache(overview.gallery.length);
    this.uploads = new UploadStore(gradio, options.maxUploadMb);
    this.run = new ModelRun(this, gradio);
    this.history = new ExplorerHistory(this, router);
    onReconnect(() => this.#isNeuronLoaded || this.selectNeuron(this.selectedNeuron));
  }

  // Neurons

  async selectNeuron(id, { hidesHeatmap = false } = {}) {
    const { map, neuronList, neuronDetails, image } = this.panels;
    this.selectedNeuron = id;
    neuronDetails.loadNeuron(id);
    image.showNeuron(hidesHeatmap);
    this.syncRegionAndHistory();
    const { values = null, error } = await this.#fetchActivations(id);
    this.#isNeuronLoaded = !error;
    if (error && $("offline").hidden) setNotice(error);
    map.setValues(values);
    neuronList.showSelection(id, values);
  }

  // The neuron that stands for `edits`: of those named for `goal`, the strongest in the gallery; or else the first.
  chooseNeuron(edits, goal) {
    const ids = edits.map(({ neuron }) => neuron).filter((id) => id !== undefined);
    const namedIds = ids.filter((id) => goal?.word && this.overview.names[id] === goal.word);
    const activations = namedIds.length > 1 ? this.overview.gallery.flatMap(({ neurons }) => neurons.filter(([id]) => namedIds.includes(id))) : [];
    return activations.sort((a, b) => b[1] - a[1])[0]?.[0] ?? namedIds[0] ?? ids[0];
  }

  filterNeurons(filter, title) {
    this.panels.neuronList.setFilter(filter, title);
    revealElement($("scope"));
  }

  // Images

  highlightImages(indices) {
    this.panels.map.setSelection(indices);
  }

  selectImage(index) {
    this.showImage(this.getGalleryImage(index));
    this.runModel();
  }

  async uploadImage(file) {
    const previousImage = this.panels.image.currentImage;
    const image = await this.uploads.addFile(file);
    if (image.error) return setNotice(image.error);
    if (previousImage && this.panels.image.currentImage !== previousImage) return; // another was selected meanwhile
    this.showImage(image);
    this.runModel();
  }

  getGalleryImage(index) {
    return { ...this.overview.gallery[index], source: { gallery: index }, reference: index };
  }

  // `reference` is a gallery index or an upload's key. Resolves to the image, or to `{ error }`.
  async loadImage(reference) {
    return Number.isInteger(reference) ? this.getGalleryImage(reference) : this.uploads.getImage(reference);
  }

  showImage(image) {
    this.panels.image.setImage(image);
    this.panels.map.setMarker(image.position, image.placement);
    this.panels.result.clear();
  }

  // Edits

  get edits() {
    // The swap comes first, so that it cannot undo a clamp.
    return [this.panels.swapControl.swap, ...this.panels.clampList.edits].filter(Boolean);
  }

  // One line of text for each row of the edits panel.
  describeEdits() {
    const lines = [this.panels.swapControl.describeSwap(), ...this.panels.clampList.describeRows()].filter(Boolean);
    return lines.length ? lines : ["No edits"];
  }

  runModel() {
    this.run.submitRequest();
  }

  clampNeuron(id) {
    this.panels.clampList.addClamp(id);
    this.selectNeuron(id);
  }

  async ablateWord(word) {
    const { neurons, error } = await server.switch_off(word);
    if (error) return setNotice(error);
    $("off-word").value = "";
    this.panels.clampList.ablateNeurons(word, neurons);
  }

  removeCauses({ word, causes, edits_without }, side) {
    const neuronIds = causes.filter(({ edit }) => !edit).map(({ id }) => id);
    // The unedited caption is explained without the user's edits, so they stay.
    if (side === "steered") this.#setEdits({ edits: edits_without.slice(0, edits_without.length - neuronIds.length) });
    this.panels.clampList.ablateNeurons(word, neuronIds);
  }

  clearEdits() {
    this.#setEdits({ edits: [] });
    this.runModel();
  }

  #setEdits({ edits, rows, goal }) {
    const { swapControl, clampList } = this.panels;
    swapControl.setSwap(edits.find((edit) => "attribute" in edit));
    if (rows) clampList.restoreRows(rows);
    else clampList.setClamps(edits.filter((edit) => "neuron" in edit), goal);
  }

  // Dialogs

  // `id` may come from a link. The webcam opens only on a click, and the painter needs its clamp.
  openDialog(id) {
    if (getOpenDialog()?.id === id) return;
    getOpenDialog()?.close();
    if (id === "card") this.panels.neuronDetails.open();
    if (id === "credits") showCreditsDialog(this.overview.gallery);
    if (id === "export") this.panels.exportDialog.open();
    if (id === "painter") this.panels.clampList.editRegion(this.selectedNeuron);
  }

  // Snapshots

  createSnapshot() {
    const { edits, prompt } = this.run.request;
    const { image, clampList } = this.panels;
    const selection = { neuron: this.selectedNeuron, image: image.currentImage.reference, dialog: getOpenDialog()?.id ?? null };
    return structuredClone({ bundle: this.overview.bundle, ...selection, edits, rows: clampList.rows, prompt });
  }

  openPreset({ image = 0, edits = [], goal } = {}, isUserAction) {
    this.applySnapshot({ edits, goal, prompt: this.overview.prompt }, this.getGalleryImage(image), isUserAction);
  }

  applySnapshot({ edits, rows, goal, prompt, neuron, dialog }, image, isUserAction) {
    const { request } = this.run;
    const isNewImage = image.reference !== this.panels.image.currentImage?.reference;
    if (isNewImage) this.showImage(image);
    const preset = this.panels.examples.findPreset({ ...image.source, edits, prompt });
    goal ??= preset?.goal;
    this.#setEdits({ edits, rows, goal });
    $("prompt").value = prompt;
    if (isUserAction || isNewImage || prompt !== request.prompt || !isEqual(this.edits, request.edits)) {
      // Loading the page or a link must not use a client's GPU quota.
      if (isUserAction || !this.options.hasGpuQuota) this.runModel();
      else this.run.deferRequest();
    }
    const topNeurons = (image.neurons ?? []).map(([id]) => id);
    const defaultNeuron = this.chooseNeuron(edits, goal) ?? topNeurons.find((id) => this.overview.names[id]) ?? topNeurons[0] ?? 0;
    neuron ??= defaultNeuron;
    // The wall is about the image's color, and a heat map would look like its edit.
    this.selectNeuron(neuron, { hidesHeatmap: Boolean(preset?.wall) && neuron === defaultNeuron });
    this.openDialog($("explorer").hidden ? null : dialog);
  }

  syncRegionAndHistory() {
    if (!this.run.request) return;
    const { edits } = this.run.request;
    const edit = edits.find(({ neuron }) => neuron === this.selectedNeuron) ?? findGroups(edits).at(-1)?.[0];
    this.panels.image.showRegion(edit?.region);
    this.history.scheduleRecord();
  }
}
