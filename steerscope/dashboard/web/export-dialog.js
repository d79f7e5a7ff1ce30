// Exports a result as a figure, a link, JSON, and the code that reproduces it.

import { discardStaleResults, onReconnect, server } from "./api.js";
import { $, h } from "./dom.js";
import { drawFigure } from "./figure.js";
import { formatLink } from "./link.js";

export class ExportDialog {
  #loadContent = discardStaleResults(() => loadContent(this.state));

  constructor(state) {
    this.state = state;
    $("keep").onclick = () => this.open();
    onReconnect(() => this.render());
  }

  open() {
    $("export").showModal();
    this.render();
  }

  // A link or Back may open the dialog before the model has a result.
  async render() {
    if (!$("export").open) return;
    $("export-body").hidden = true;
    $("export-status").textContent = this.state.run.response ? "Drawing the figure…" : "There is no result yet.";
    const { error, figure, texts } = await this.#loadContent();
    $("export-status").textContent = error ?? "";
    if (error) return;
    URL.revokeObjectURL($("export-figure").src);
    $("export-figure").src = $("download-figure").href = URL.createObjectURL(figure);
    for (const [name, text] of Object.entries(texts)) showCode(name, text);
    $("export-upload").hidden = "gallery" in this.state.run.request;
    $("download").onclick = () => h("a", { download: "steerscope.json", href: `data:application/json,${encodeURIComponent(texts.json)}` }).click();
    $("export-body").hidden = false;
  }
}

// Resolves to `{ figure, texts }` or `{ error }`.
async function loadContent(state) {
  const { overview, selectedNeuron: neuron, panels } = state;
  const { request, response } = state.run;
  if (!response) return { error: "There is no result yet." };
  // Omit the query string, which may hold credentials such as a private Space's `?__sign=` token.
  const link = location.origin + location.pathname + formatLink({ ...state.createSnapshot(), dialog: null });
  const [image, editLines] = [panels.image.currentImage, state.describeEdits()];
  const [exported, heatmap] = await Promise.all([server.export(request), server.heat({ ...image.source, neuron })]);
  if (exported.error || heatmap.error) return { error: exported.error ?? heatmap.error };
  const { about: metadata, python, command } = exported;
  const { result, words, concepts } = response;
  const omitWords = ({ words, ...fields }) => fields;
  const json = JSON.stringify({ ...metadata, unedited: omitWords(result.unedited), steered: omitWords(result.steered), words, concepts }, null, 2);
  const figure = await drawFigure({ overview, metadata, image, neuron, heatmap, editLines, response });
  return figure ? { figure, texts: { link, python, command, json } } : { error: `'${image.name}' could not be loaded for the figure.` };
}

function showCode(name, text) {
  const [codeBlock, copyButton] = [$(`export-${name}`), $(`copy-${name}`)];
  codeBlock.textContent = text;
  copyButton.textContent = `Copy ${{ python: "Python", json: "JSON" }[name] ?? name}`;
  copyButton.onclick = async () => {
    getSelection().selectAllChildren(codeBlock);
    copyButton.textContent = "Selected";
    await navigator.clipboard?.writeText(text).then(() => (copyButton.textContent = "Copied"), () => {});
  };
}
