// The study view. It shows stored measurements only, and its selection is in the URL hash.

import { server } from "./api.js";
import { $, h, renderToggleGroup } from "./dom.js";
import { DiagnosticsPanel } from "./study-diagnostics.js";
import { createErrorMessage, createHint, restoreOpenerFocus } from "./study-elements.js";
import { RendersPanel } from "./study-renders.js";
import { StudyResults, formatDirection } from "./study-results.js";
import { STUDY_HASH, formatSelection, getOptions, parseSelection } from "./study-selection.js";
import { createSummarySection } from "./study-summary.js";
import { SweepPanel, resolveRank } from "./study-sweep.js";
import { EvaluationTable, createWallSection } from "./study-wall.js";

const FIELD_LABELS = { encoder: "Encoder", attribute: "Attribute", direction: "Direction", protocol: "Protocol" };

let view = null;
let isLoading = false;
let studyHash = STUDY_HASH;

// The hash of the latest selection, which outlasts a visit to the explorer.
export const getStudyHash = () => studyHash;

// The router calls it on every navigation to the view, Back and Forward included.
export async function showStudy() {
  if (location.hash.startsWith(STUDY_HASH)) studyHash = location.hash;
  if (!view) return loadStudy();
  view.render();
  restoreOpenerFocus();
}

addEventListener("steerscope-reconnected", () => location.hash.startsWith(STUDY_HASH) && showStudy());

async function loadStudy() {
  if (isLoading) return;
  isLoading = true;
  const container = $("study");
  if (!container.querySelector("[role=alert]")) container.replaceChildren(createHint("Loading the results…"));
  const response = await server.study();
  isLoading = false;
  const hadFocus = container.contains(document.activeElement);
  if (response.error) {
    container.replaceChildren(createErrorMessage(`The study's results did not load. ${response.error}`, loadStudy));
  } else {
    view = new StudyView(new StudyResults(response), container);
    view.render();
    if (studyHash.includes("encoder=") && !container.hidden) view.scrollToDetails(); // as after a reload
  }
  if (hadFocus) container.querySelector(response.error ? "button" : "h2").focus({ preventScroll: true });
}

class StudyView {
  #heading = h("h2", { tabIndex: -1 }, "One result in detail");
  #linkWarning = h("p", { id: "study-link-warning", className: "warning", role: "status" });
  #unmeasured = h("section", { id: "unmeasured" });
  #renders = new RendersPanel();
  #renderedHash = null;
  #hashAfterRankChange = null;

  constructor(results, container) {
    this.results = results;
    this.sweepPanel = new SweepPanel(results, (changes) => this.#updateSelection(changes));
    this.evaluationTable = new EvaluationTable(results);
    this.diagnostics = new DiagnosticsPanel(results);
    const createField = ([field, label]) =>
      h("div", { className: "field" }, h("span", { className: "hint" }, label), h("div", { id: `study-${field}`, className: "choices", role: "group", ariaLabel: label }));
    const showDetails = (changes) => {
      this.#updateSelection({ ...changes, direction: null });
      this.scrollToDetails();
      this.#heading.focus({ preventScroll: true });
    };
    this.sweepRow = h("div", { id: "sweep-row" }, this.sweepPanel.element, this.#renders.element);
    const toolbar = h("div", { className: "toolbar" }, Object.entries(FIELD_LABELS).map(createField));
    const selector = h("section", {}, this.#heading, toolbar, this.#linkWarning);
    this.details = h("div", { id: "study-details" }, selector, this.sweepRow, this.evaluationTable.element, this.#unmeasured, this.diagnostics.element);
    container.replaceChildren(createWallSection(results), createSummarySection(results, showDetails), this.details);
  }

  scrollToDetails() {
    this.details.scrollIntoView();
  }

  render() {
    if (this.#renderedHash === studyHash) return;
    this.#renderedHash = studyHash;
    const { selection, invalidFields } = parseSelection(this.results, studyHash);
    this.selection = selection;
    this.#linkWarning.hidden = !invalidFields.length;
    this.#linkWarning.textContent = `This link has an unknown ${invalidFields.join(" and ")}, so the default is shown.`;
    const options = getOptions(this.results, selection.attribute);
    for (const field of Object.keys(FIELD_LABELS)) {
      const onSelect = (value) => this.#updateSelection({ [field]: value, ...(field === "attribute" && value !== selection.attribute && { direction: null }) });
      renderToggleGroup($(`study-${field}`), options[field], selection[field], onSelect);
    }
    const sweep = this.results.getSweep(selection);
    this.sweepRow.hidden = !sweep;
    this.#unmeasured.hidden = Boolean(sweep);
    if (sweep) {
      this.sweepPanel.show(selection, sweep);
      this.#renders.show(selection, sweep, resolveRank(sweep, selection.k));
    } else {
      this.#showUnmeasured(selection);
    }
    this.evaluationTable.show(selection);
    this.diagnostics.show(selection);
  }

  // Consecutive changes of K share one history entry, so that Back does not replay a drag.
  #updateSelection(changes) {
    const hash = formatSelection(parseSelection(this.results, formatSelection({ ...this.selection, ...changes })).selection);
    if (hash === studyHash) return;
    const isRankChange = "k" in changes;
    history[isRankChange && studyHash === this.#hashAfterRankChange ? "replaceState" : "pushState"](null, "", new URL(hash, location));
    this.#hashAfterRankChange = isRankChange ? hash : null;
    studyHash = hash;
    this.render();
  }

  #showUnmeasured({ encoder, attribute, protocol, direction }) {
    const { title, model } = this.results.encoders[encoder];
    const classes = this.results.getDirections(attribute).get(direction);
    const quote = (text) => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
    const layer = encoder === this.results.bundle.encoder && { layer: String(this.results.bundle.layer) };
    const options = Object.entries({ model, ...layer, attribute, ...classes, protocol, plot: "sweep.png" }).map(([name, value]) => `--${name} ${quote(value)}`);
    const isCustom = this.results.bundle.attributes[attribute]?.is_custom;
    this.#unmeasured.replaceChildren(
      h("h3", {}, "Not measured: the sweep over K"),
      h("p", {}, `No sweep is stored for ${title}, ${formatDirection(classes)}, under this protocol. To measure it, run this${isCustom ? " with the attribute's --images and --labels" : ""}:`),
      h("code", {}, `steerscope sweep ${options.join(" ")}`),
    );
  }
}
