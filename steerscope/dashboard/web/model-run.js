// The current request to the model: builds it from the controls, and passes its messages to the panels.

import { $, setNotice } from "./dom.js";
import { ModelClient } from "./model-client.js";

export class ModelRun {
  request = null; // the image, edits and prompt that the controls specify
  response = null; // the message that completed the captions of `request`
  #searchGoal = null; // the `{ verb, word }` of the running search

  constructor(state, gradio) {
    this.state = state;
    this.client = new ModelClient(gradio, {
      onMessage: (message) => this.#handleMessage(message),
      onUnavailable: (status) => state.panels.result.showModelStatus(status),
      onCaptions: (captions) => captions.forEach(([index, caption]) => (state.overview.gallery[index].caption = caption)),
    });
  }

  submitRequest() {
    this.#prepareRequest();
    this.#showStoredResult();
    this.#sendRequest(this.state.panels.analysis.pendingQuery);
  }

  // Shows the request without running it.
  deferRequest() {
    this.client.cancelRequest();
    this.#prepareRequest();
    this.#stopAnalyses({});
    this.state.panels.result.showIdle();
    this.#showStoredResult();
  }

  // `query` has the `sweep`, `explain` or `evaluate` field of a request.
  requestAnalysis(query) {
    if (this.#searchGoal) this.#prepareRequest();
    this.#sendRequest(query);
  }

  findEdits(verb, word) {
    this.#prepareRequest();
    this.#searchGoal = { verb, word };
    this.#showSearchProgress();
    this.#sendRequest({ words: [...this.request.words, word], [verb]: word });
  }

  #sendRequest(fields) {
    this.#stopAnalyses(fields ?? {});
    this.client.submitRequest({ ...this.request, ...fields });
  }

  // A new request cancels the running one, with any analysis that the new `fields` do not repeat.
  #stopAnalyses(fields) {
    const { analysis, evaluation } = this.state.panels;
    if (analysis.pendingQuery && !("sweep" in fields || "explain" in fields)) analysis.close();
    if (!fields.evaluate) evaluation.stop();
  }

  #prepareRequest() {
    const { clampList, image, result, analysis, searchForm, examples } = this.state.panels;
    this.request = { ...image.currentImage.source, edits: this.state.edits, words: clampList.words, prompt: $("prompt").value };
    this.response = this.#searchGoal = null;
    searchForm.hideProgress();
    setNotice(null);
    examples.showRequest(this.request);
    result.showPending();
    analysis.showRequest(this.request);
    this.state.syncRegionAndHistory();
  }

  #showStoredResult() {
    const { examples, result } = this.state.panels;
    const preset = examples.findPreset(this.request);
    if (preset?.result) result.showStoredResult(preset);
  }

  #showSearchProgress(fraction) {
    const { verb, word } = this.#searchGoal;
    this.state.panels.searchForm.showProgress(`${verb === "add" ? "Adding" : "Removing"} “${word}”`, fraction);
  }

  // `found` is the search's edits, and is empty if it failed.
  #handleSearchMessage({ progress, found, failure, error }) {
    if (!(found || error)) return this.#showSearchProgress(progress);
    if (found?.length) {
      this.state.panels.clampList.addFoundEdits(this.#searchGoal, found);
      this.state.selectNeuron(this.state.chooseNeuron(found, this.#searchGoal));
      $("find-word").value = "";
    }
    this.#prepareRequest();
    this.#stopAnalyses({});
    // The search is over, so a request that is sent again after a network fault must not repeat it.
    this.client.amendRequest(this.request);
    setNotice(failure);
  }

  #handleMessage(message) {
    const { map, image, result, analysis, evaluation, exportDialog } = this.state.panels;
    const { image: encoding, written: areCaptionsComplete } = message;
    if (encoding && !image.currentImage.position) map.setMarker(encoding.position, encoding.placement);
    if (encoding) image.setEncoding(encoding);
    if (this.#searchGoal) this.#handleSearchMessage(message);
    if (message.error && !encoding && this.request.upload) this.#renewUpload(image.currentImage);
    if (!this.response) {
      if (message.error && !areCaptionsComplete) result.showError(message.error);
      else if (message.result) result.showResult(message, areCaptionsComplete);
      if (areCaptionsComplete) this.response = message;
      if (areCaptionsComplete || message.error) exportDialog.render();
    }
    if (message.done) analysis.showResponse(message);
    evaluation.showMessage(message);
  }

  async #renewUpload(image) {
    const renewedImage = await this.state.uploads.renewImage(image);
    if (!renewedImage || image !== this.state.panels.image.currentImage) return;
    this.state.showImage(renewedImage);
    this.submitRequest();
  }
}
