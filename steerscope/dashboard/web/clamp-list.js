// The list of clamps and scales. The server validates every value, so a typed one is sent unchanged.
// Invariant: every clamp in the request has a row or is in a group, and no listed clamp is fully overridden.

import { $, bindSlider, h, setNotice } from "./dom.js";
import { applyMultiplier, findGroups, isScale } from "./edit-groups.js";
import { formatCount } from "./format.js";
import { createRandomId } from "./values.js";

const MAX_SLIDER_STRENGTH = 8;
const MAX_SLIDER_MULTIPLIER = 2;
const MAX_UNGROUPED_ABLATIONS = 3; // more untitled ablations than this collapse into one row

const isAblation = ({ strength, region }) => strength === 0 && !region;
const isOverriddenBy = (earlier, later) =>
  later.neuron === earlier.neuron && !isScale(later) && (!later.region || String(later.region) === String(earlier.region));

const formatGroupTitle = (word, clamps) => `${formatCount(clamps.length, "neuron")} off${word ? ` for “${word}”` : ""}`;

function formatFoundTitle([clamp]) {
  const { verb, word } = clamp.found;
  return word ? `${verb === "add" ? "Add" : "Remove"} “${word}”` : isScale(clamp) ? "Scales" : "Clamps";
}

export class ClampList {
  // Each is an edit with at most one of `group`, the title of a collapsed row of ablations, and `found`, the
  // `{ id, verb, word, multiplier }` that the edits of one search share.
  #clamps = [];

  constructor(state, neuronList) {
    Object.assign(this, { state, neuronList });
  }

  get edits() {
    return this.#clamps.map((clamp) => applyMultiplier(clamp, clamp.found?.multiplier));
  }

  // What the edits aim at, for the concept probe.
  get words() {
    const words = this.#clamps.map(({ neuron, found, group }) => (found ? found.word : (group ?? this.state.overview.names[neuron])));
    return [...new Set(words.filter(Boolean))];
  }

  // The clamps with their titles and multipliers, as JSON for `restoreRows`.
  get rows() {
    return this.#clamps;
  }

  restoreRows(rows) {
    const clamps = structuredClone(rows);
    for (const clamp of clamps) clamp.found &&= clamps.find(({ found }) => found?.id === clamp.found.id).found;
    this.#clamps = clamps;
    this.#render();
  }

  describeRows() {
    return this.#groupClamps().map(([key, clamps]) => {
      const [{ neuron, strength, region, found }] = clamps;
      const [name, scope] = [this.state.overview.names[neuron], region ? ", in a region" : ""];
      if (found) return `${formatFoundTitle(clamps)} (${formatCount(clamps.length, "neuron")}, strength ${found.multiplier}${scope})`;
      return typeof key === "string" ? formatGroupTitle(key, clamps) : `Clamp #${neuron}${name ? ` “${name}”` : ""} at strength ${strength}${scope}`;
    });
  }

  // `goal` is the `{ verb, word }` of the search that found `clamps`, if it is known.
  setClamps(clamps, goal) {
    const searches = new Map(this.edits.map((edit, index) => [JSON.stringify(edit), this.#clamps[index].found]));
    const founds = new Map();
    for (const edits of findGroups(clamps)) {
      const found = { ...(goal ?? searches.get(JSON.stringify(applyMultiplier(edits[0])))), id: createRandomId(), multiplier: 1 };
      for (const edit of edits) founds.set(edit, found);
    }
    const defaultGroup = clamps.filter(isAblation).length > MAX_UNGROUPED_ABLATIONS ? "" : undefined;
    const getGroup = (clamp) => {
      if (!isAblation(clamp)) return undefined;
      const previous = this.#clamps.find((other) => other.neuron === clamp.neuron && isAblation(other));
      return previous ? previous.group : defaultGroup;
    };
    this.#clamps = clamps.map((clamp) => ({ ...clamp, ...(founds.has(clamp) ? { found: founds.get(clamp) } : { group: getGroup(clamp) }) }));
    this.#render();
  }

  // The server has already applied these `edits`, so the model does not run again.
  addFoundEdits(goal, edits) {
    const found = { ...goal, id: createRandomId(), multiplier: 1 };
    this.#clamps.push(...edits.map((edit) => ({ ...edit, found })));
    this.#render();
  }

  // An ablated neuron leaves its group.
  addClamp(neuron) {
    if (this.#clamps.some((clamp) => clamp.neuron === neuron && clamp.group === undefined && !clamp.found)) return;
    const { strengths, defaultStrength } = this.state.overview;
    this.#clamps.push({ neuron, strength: strengths[neuron] ?? defaultStrength });
    this.#commitChange();
  }

  // A neuron that the user has clamped keeps its own row, at strength 0.
  ablateNeurons(group, neuronIds) {
    const replaced = this.#clamps.filter((clamp) => neuronIds.includes(clamp.neuron) && !isAblation(clamp) && !clamp.found);
    const clampedIds = new Set(replaced.map(({ neuron }) => neuron));
    for (const clamp of replaced) Object.assign(clamp, { strength: 0, region: null });
    this.#clamps.push(...neuronIds.filter((id) => !clampedIds.has(id)).map((neuron) => ({ neuron, strength: 0, group })));
    this.#commitChange();
    if (replaced.length) setNotice(`Your clamp on ${[...clampedIds].map((id) => `#${id}`).join(", ")} is now at 0 on the whole image.`);
  }

  setStrength(neuron, strength) {
    for (const clamp of this.#clamps) {
      if (clamp.neuron === neuron && !isScale(clamp)) Object.assign(clamp, { strength, group: undefined, found: undefined });
    }
    this.#commitChange();
  }

  // Opens the region editor for the last clamp on `neuron` that has its own row.
  editRegion(neuron, clamp = this.#clamps.findLast((other) => other.neuron === neuron && !other.found)) {
    if (!clamp) return;
    const { image, regionEditor } = this.state.panels;
    this.state.selectNeuron(neuron);
    regionEditor.open(image.currentImage.url, clamp.region, (region) => {
      clamp.region = region;
      this.#commitChange();
    });
  }

  #groupClamps() {
    return [...Map.groupBy(this.#clamps, (clamp) => clamp.found ?? clamp.group ?? clamp)];
  }

  #commitChange() {
    this.#render();
    this.state.runModel();
  }

  #render() {
    this.#clamps = this.#clamps.filter((clamp, index, all) => !all.slice(index + 1).some((later) => isOverriddenBy(clamp, later)));
    // Overlapping clamps on one neuron are never hidden in a group.
    for (const clamps of Map.groupBy(this.#clamps, ({ neuron }) => neuron).values()) {
      if (clamps.length > 1) clamps.forEach((clamp) => delete clamp.group);
    }
    const createRow = ([key, clamps]) => {
      if (clamps[0].found) return this.#createFoundRow(key, clamps);
      return typeof key === "string" ? this.#createGroupRow(key, clamps) : this.#createClampRow(key);
    };
    const rows = this.#groupClamps().map(createRow);
    $("clamps").replaceChildren(...rows);
    $("no-clamps").hidden = rows.length > 0;
  }

  #createRemoveButton(clamps, ariaLabel) {
    const onclick = () => {
      this.#clamps = this.#clamps.filter((clamp) => !clamps.includes(clamp));
      this.#commitChange();
    };
    return h("button", { className: "icon", ariaLabel, onclick }, "×");
  }

  #createGroupRow(title, clamps) {
    const buttons = clamps.map(({ neuron }) => this.neuronList.createButton(neuron));
    const removeButton = this.#createRemoveButton(clamps, "Switch these neurons on again");
    return h("li", { className: "group" }, h("details", {}, h("summary", {}, formatGroupTitle(title, clamps)), buttons), removeButton);
  }

  #createFoundRow(found, clamps) {
    const title = formatFoundTitle(clamps);
    const properties = { value: found.multiplier, ariaLabel: `Strength of ${title}`, title: "1 is the edit as it was found" };
    const slider = h("input", { type: "range", min: 0, max: MAX_SLIDER_MULTIPLIER, step: 0.05 });
    const numberInput = h("input", { type: "number", step: "any", ...properties });
    const list = h("ul");
    const listEdits = () => {
      const createItem = ({ neuron, strength, factor }) =>
        h("li", {}, this.neuronList.createButton(neuron), h("span", { className: "number" }, factor === undefined ? strength.toFixed(2) : `× ${factor}`));
      list.replaceChildren(...clamps.map((clamp) => createItem(applyMultiplier(clamp, found.multiplier))));
    };
    bindSlider(Object.assign(slider, properties), numberInput, (multiplier) => {
      slider.value = numberInput.value = found.multiplier = multiplier;
      listEdits();
      this.state.runModel();
    });
    listEdits();
    const removeButton = this.#createRemoveButton(clamps, `Delete the edit: ${title}`);
    const summary = `${formatCount(clamps.length, "neuron")} in all${clamps[0].region ? ", on the bright part" : ""}`;
    return h(
      "li",
      { className: "found" },
      h("div", { className: "line" }, h("strong", {}, title), removeButton),
      h("div", { className: "slider-row" }, h("span", { className: "hint" }, "Strength"), h("div", { className: "track" }, slider), numberInput),
      this.neuronList.createButton(this.state.chooseNeuron(clamps, found), { hasThumbnails: true }),
      h("details", {}, h("summary", {}, summary), list),
    );
  }

  #createClampRow(clamp) {
    const { neuron, strength: value, region } = clamp;
    const ariaLabel = `Strength of neuron ${neuron}`;
    const title = "1 is its largest activation in training, and 0 switches it off";
    const slider = h("input", { type: "range", min: -MAX_SLIDER_STRENGTH, max: MAX_SLIDER_STRENGTH, step: 0.1, value, ariaLabel, title });
    const numberInput = h("input", { type: "number", step: "any", value, ariaLabel, title });
    const setStrength = (strength) => {
      slider.value = numberInput.value = clamp.strength = strength;
      this.state.runModel();
    };
    const editRegion = () => this.editRegion(neuron, clamp);
    const isOverlapped = this.#clamps.findLast((other) => other.neuron === neuron) !== clamp;
    const removeButton = this.#createRemoveButton([clamp], `Remove the clamp on neuron ${neuron}`);
    bindSlider(slider, numberInput, setStrength);
    return h(
      "li",
      {},
      h("div", { className: "line" }, this.neuronList.createButton(neuron, { hasThumbnails: true }), removeButton),
      h("div", { className: "slider-row" }, h("span", { className: "hint" }, "Strength"), h("div", { className: "track" }, slider), numberInput),
      h(
        "div",
        { className: "links" },
        h("button", { className: "link paint", onclick: editRegion }, region ? "In a painted region" : "Paint a region"),
        h("button", { className: "link sweep", onclick: () => this.state.panels.analysis.open({ sweep: neuron }) }, "Sweep strengths"),
        h("button", { className: "link off", onclick: () => setStrength(0) }, "Set to 0"),
      ),
      isOverlapped && h("p", { className: "hint" }, "A later edit of this neuron changes it in its own region."),
    );
  }
}
