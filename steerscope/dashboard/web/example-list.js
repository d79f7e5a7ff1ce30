// The one-click examples, and the sentence that explains the current one. An outcome is read from the result.

import { $, h } from "./dom.js";
import { formatCount, splitWords } from "./format.js";
import { isEqual } from "./values.js";

const FEATURED_COUNT = 3;
const DEFAULT_STORY = "An edit changes the model's activations, never the pixels. Type a thing under Edits, or pick a neuron or an image below.";

// The first preset that each topic matches is featured.
const TOPICS = [
  { title: "Add a thing", matches: ({ goal }) => goal?.verb === "add" },
  { title: "Remove a thing", matches: ({ goal }) => goal?.verb === "remove" },
  { title: "The wall", matches: ({ wall }) => wall?.step === 1 },
];

export class ExampleList {
  #buttons = new Map(); // by preset
  #currentPreset = null;

  constructor(state) {
    const { examples: presets, gallery } = state.overview;
    Object.assign(this, { state, presets });
    const topics = new Map(TOPICS.map((topic) => [presets.find(topic.matches), topic]).filter(([preset]) => preset));
    const listed = [...new Set([...topics.keys(), ...presets])].filter(({ wall }) => wall?.step !== 2);
    const buttons = listed.map((preset) => {
      const onclick = () => {
        $("other-examples").hidePopover();
        state.openPreset(preset, true);
      };
      const topic = topics.get(preset);
      const text = h("span", {}, h("strong", {}, topic?.title ?? preset.title), topic && h("span", { className: "hint" }, preset.title));
      this.#buttons.set(preset, h("button", { className: "example", onclick }, h("img", { src: gallery[preset.image].url, alt: "" }), text));
      return this.#buttons.get(preset);
    });
    this.defaultPreset = listed[0];
    $("featured-examples").replaceChildren(...buttons.slice(0, FEATURED_COUNT));
    $("other-examples").replaceChildren(...buttons.slice(FEATURED_COUNT));
    $("more-examples").hidden = buttons.length <= FEATURED_COUNT;
  }

  findPreset({ gallery, edits, prompt }) {
    return prompt === this.state.overview.prompt ? this.presets.find((preset) => preset.image === gallery && isEqual(preset.edits, edits)) : undefined;
  }

  showRequest(request) {
    const preset = (this.#currentPreset = this.findPreset(request));
    for (const [other, button] of this.#buttons) button.ariaPressed = other === preset || Boolean(other.wall && preset?.wall);
    const otherStep = preset?.wall && this.presets.find(({ wall }) => wall && wall.step !== preset.wall.step);
    Object.assign($("next-step"), {
      hidden: !otherStep,
      className: otherStep?.wall.step === 2 ? "primary" : "",
      textContent: otherStep?.wall.step === 2 ? "Next: use the aligned basis" : "Back to step 1",
      onclick: () => this.state.openPreset(otherStep, true),
    });
    this.showResult(null);
  }

  showResult(result) {
    const preset = this.#currentPreset;
    const outcome = result && preset?.wall && h("strong", {}, describeWallOutcome(preset.wall, result.steered));
    const link = preset?.wall?.step === 2 && h("a", { href: "#study?attribute=color" }, "See it measured");
    $("story-text").replaceChildren(...[describePreset(preset ?? {}), outcome, link].filter(Boolean).flatMap((node) => [node, " "]));
  }
}

function describePreset({ goal, wall, edits }) {
  if (wall) {
    const basis = wall.step === 1 ? "principal components" : "directions learned for the words";
    return `Step ${wall.step} of 2: ${wall.source} is swapped for ${wall.target} along ${edits[0].rank} ${basis}.`;
  }
  if (!goal) return DEFAULT_STORY;
  const neurons = `${formatCount(edits.length, "neuron")} for “${goal.word}”`;
  const change = goal.verb === "add" ? `switches on ${neurons}${edits[0].region ? ", on the bright part of the image" : ""}` : `turns down ${neurons}`;
  return `The pixels stay the same. Inside the model, this edit ${change}. Type your own thing under Edits.`;
}

function describeWallOutcome({ source, target }, { caption, probe }) {
  const [probeColor] = Object.entries(probe.color).reduce((best, entry) => (entry[1] > best[1] ? entry : best));
  const captionColor = [source, target].filter((word) => splitWords(caption).includes(word)).join(" and ") || "neither colour";
  return `The probe reads ${probeColor}, ${captionColor === probeColor ? "and the caption says" : "but the caption says"} ${captionColor}.`;
}
