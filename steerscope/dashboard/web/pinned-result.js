// One result that stays beside the current one: its caption below the captions, and a column in the probe's tables.

import { createWordNodes } from "./caption-words.js";
import { $ } from "./dom.js";
import { createWordTable, formatValue, listProbeTables } from "./probe-tables.js";
import { readSession, writeSession } from "./session.js";

export class PinnedResult {
  #record = readSession("pinned");

  constructor(state, onChange) {
    const setRecord = (record) => {
      writeSession("pinned", (this.#record = record));
      this.#render();
      onChange();
    };
    $("pin").onclick = () => setRecord(createRecord(state));
    $("unpin").onclick = () => setRecord(null);
    this.#render();
  }

  get tables() {
    return this.#record?.tables;
  }

  #render() {
    $("pinned").hidden = !this.#record;
    if (!this.#record) return;
    const { image, title, prompt, words, tables } = this.#record;
    Object.assign($("pinned-image"), { src: image.url, alt: image.name });
    $("pinned-title").textContent = `Pinned: ${title}`;
    $("caption-pinned").replaceChildren(...createWordNodes(words));
    const describeTargets = (table) =>
      table.rows.filter(({ isTarget }) => isTarget).map(({ label, values }) => `Probe for ${label}: ${values.map((value) => formatValue(table, value)).join(" → ")}`);
    $("pinned-details").textContent = [...tables.slice(0, 1).flatMap(describeTargets), `Prompt: ${prompt}`].join(" · ");
  }
}

function createRecord(state) {
  const { overview, run: { request, response } } = state;
  const { url, name } = state.panels.image.currentImage;
  return {
    image: { url, name },
    title: state.describeEdits().join("; "),
    prompt: request.prompt,
    words: response.result.steered.words,
    tables: [...listProbeTables(overview, request.edits, response), ...(response.words ? [createWordTable(response.words)] : [])],
  };
}
