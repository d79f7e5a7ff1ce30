// The entry point: creates the state and the panels, and binds the page's other controls.
// A new panel is a <section> in page.html, a class in its own module and an entry in `createPanels`.
// It calls methods of `ExplorerState` (state.js) on user input, and those methods update the panels.

import { AnalysisPanel } from "./analysis-panel.js";
import { onReconnect } from "./api.js";
import { ClampList } from "./clamp-list.js";
import { $, bindSubmit, setNotice } from "./dom.js";
import { EvaluationPanel } from "./evaluation-panel.js";
import { ExampleList } from "./example-list.js";
import { ExportDialog } from "./export-dialog.js";
import { focusPanel, keepFocus } from "./focus.js";
import { formatModelName } from "./format.js";
import { bindImageInputs } from "./image-input.js";
import { ImageMap } from "./image-map.js";
import { ImagePanel } from "./image-panel.js";
import { loadOverview } from "./map-overview.js";
import { NeuronDetails } from "./neuron-details.js";
import { NeuronList } from "./neuron-list.js";
import { RegionEditor } from "./region-editor.js";
import { ResultPanel } from "./result-panel.js";
import { Router } from "./router.js";
import { SearchForm } from "./search-form.js";
import { openSession } from "./session.js";
import { ExplorerState } from "./state.js";
import { SwapControl } from "./swap-control.js";

export async function start(gradio, options) {
  $("logo").src = new URL("icon.svg", import.meta.url);
  $("notice").lastElementChild.onclick = () => setNotice(null);
  keepFocus($("steerscope"));
  const router = new Router();
  let overview;
  while ((overview = await loadOverview()).isOffline) await new Promise(onReconnect);
  if (!overview.gallery) return setNotice("The server could not send the map: see its log, then reload.");
  openSession(overview.bundle);
  const state = new ExplorerState(overview, router, gradio, options);
  state.panels = createPanels(state);
  bindControls(state);
  state.history.openInitialEntry();
}

function createPanels(state) {
  const neuronList = new NeuronList(state);
  return {
    neuronList,
    neuronDetails: new NeuronDetails(state, neuronList),
    map: new ImageMap(state, neuronList),
    image: new ImagePanel(state, neuronList),
    regionEditor: new RegionEditor(state.overview.side),
    examples: new ExampleList(state),
    searchForm: new SearchForm(state),
    clampList: new ClampList(state, neuronList),
    swapControl: new SwapControl(state),
    result: new ResultPanel(state),
    analysis: new AnalysisPanel(state, neuronList),
    evaluation: new EvaluationPanel(state),
    exportDialog: new ExportDialog(state),
  };
}

function bindControls(state) {
  const { model, layer, neurons: neuronCount, prompt, limits } = state.overview;
  $("about").textContent = `${formatModelName(model)} · layer ${layer} · ${neuronCount.toLocaleString("en")} neurons`;
  Object.assign($("prompt"), { value: prompt, maxLength: limits.prompt });
  bindSubmit($("prompt-form"), () => state.runModel());
  bindSubmit($("off-form"), () => state.ablateWord($("off-word").value.trim()));
  bindImageInputs((file) => state.uploadImage(file));
  $("clear").onclick = () => state.clearEdits();
  $("show-credits").onclick = () => state.openDialog("credits");
  for (const button of $("shortcuts").children) button.onclick = () => focusPanel($(button.value));
  state.panels.neuronList.restoreFilter();
}
