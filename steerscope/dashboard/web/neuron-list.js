// The search results and the current image's top neurons. Other panels use its `create` methods to display a neuron.

import { discardStaleResults, onReconnect, server } from "./api.js";
import { $, h } from "./dom.js";
import { bindArrowKeys } from "./focus.js";
import { readSession, writeSession } from "./session.js";

const THUMBNAIL_COUNT = 3;

export class NeuronList {
  #filter = {};
  #title = null;
  #hasFailed = false;
  #isEnterPending = false; // Enter was pressed before the results arrived
  #fetchPage = discardStaleResults(server.search);

  constructor(state) {
    Object.assign(this, { state, overview: state.overview });
    $("search").oninput = () => this.setFilter({ query: $("search").value });
    $("search").addEventListener("keydown", ({ key, isComposing }) => {
      if (key === "Enter" && !isComposing) this.#selectFirstResult();
    });
    $("order").onchange = () => this.setFilter(this.#filter, this.#title, $("order").value);
    $("unscope").onclick = () => this.setFilter({});
    $("evaluate").onclick = () => state.panels.evaluation.start(this.#filter.images);
    for (const id of ["neuron-list", "image-neurons"]) bindArrowKeys($(id));
    onReconnect(() => this.#hasFailed && this.#loadPage(0));
  }

  restoreFilter() {
    const { filter = {}, title, order } = readSession("filter") ?? {};
    $("search").value = filter.query ?? "";
    this.setFilter(filter, title, order);
  }

  // `filter` is `{ query }`, `{ images }` (gallery indices), `{ swap }` (its subspace), or `{}` for all neurons.
  setFilter(filter, title, order = "") {
    [this.#filter, this.#title] = [filter, title];
    writeSession("filter", { filter, title, order });
    if (filter.query === undefined) $("search").value = "";
    $("order").value = order;
    $("scope").hidden = !title;
    $("scope-title").textContent = title;
    $("evaluate").hidden = !filter.images;
    this.state.highlightImages(filter.images);
    this.#loadPage(0);
  }

  createLabel(id) {
    const name = this.overview.names[id];
    return h("span", { className: "label" }, name && `${name} `, h("span", { className: name ? "id" : "" }, `#${id}`));
  }

  createButton(id, { hasThumbnails = false } = {}) {
    const button = h("button", { className: "choose", onclick: () => this.state.selectNeuron(id) }, this.createLabel(id));
    if (hasThumbnails) this.#appendThumbnails(button, id);
    return button;
  }

  async #appendThumbnails(button, id) {
    const { values = [] } = await this.state.activationCache.getActivations(id);
    const indices = [...values.keys()].filter((index) => values[index] > 0).sort((a, b) => values[b] - values[a]);
    button.append(this.#createThumbnails(indices.slice(0, THUMBNAIL_COUNT)));
  }

  // `activations` is a list of `[id, value]`.
  createActivationList(activations) {
    return h("ul", {}, activations.map(([id, value]) => h("li", {}, this.createLabel(id), h("span", { className: "number" }, value.toFixed(1)))));
  }

  // `values` is null if the neuron's activations did not load.
  showSelection(id, values) {
    const count = this.overview.gallery.length.toLocaleString("en");
    $("map-title").replaceChildren(...(values ? [`${count} images, coloured by `, this.createLabel(id)] : [`${count} images`]));
    $("legend").hidden = !values;
    if (values) $("legend-max").textContent = values.reduce((a, b) => Math.max(a, b)).toFixed(1);
    for (const row of document.querySelectorAll(".rows li[data-id]")) this.#markRow(row);
  }

  #markRow(row) {
    const isChosen = Number(row.dataset.id) === this.state.selectedNeuron;
    row.classList.toggle("chosen", isChosen);
    row.firstElementChild.ariaCurrent = isChosen;
  }

  showImageNeurons(activations, placeholder) {
    const createRow = ([id, value]) => {
      const bar = h("span", { className: "bar" }, h("i", { style: `width: ${(100 * value) / activations[0][1]}%` }));
      return this.#createRow(id, "", bar, h("span", { className: "number" }, value.toFixed(1)));
    };
    $("image-neurons").replaceChildren(...(activations?.length ? activations.map(createRow) : [h("li", { className: "hint" }, placeholder)]));
    this.state.activationCache.prefetch(activations?.map(([id]) => id) ?? []);
  }

  #selectFirstResult() {
    this.#isEnterPending = $("neuron-list").ariaBusy === "true";
    if (!this.#isEnterPending) $("neuron-list").querySelector(".choose")?.click();
  }

  async #loadPage(start) {
    const list = $("neuron-list");
    list.ariaBusy = true;
    this.#isEnterPending = false;
    const { neurons = [], total = 0, suggestions = [], error } = await this.#fetchPage({ ...this.#filter, order: $("order").value, start });
    const hadFocus = list.contains(document.activeElement);
    this.#hasFailed = Boolean(error);
    const rows = neurons.map(({ id, images, note }) => this.#createRow(id, note, this.#createThumbnails(images)));
    const footer = this.#createFooter(start + rows.length, total, error, suggestions);
    list.replaceChildren(...[...list.children].slice(0, start), ...rows, ...(footer ? [h("li", { className: "hint" }, footer)] : []));
    list.ariaBusy = false;
    if (!start) list.scrollTop = 0;
    if (hadFocus) rows[0]?.querySelector("button").focus();
    if (this.#isEnterPending) this.#selectFirstResult();
    this.state.activationCache.prefetch(neurons.map(({ id }) => id));
  }

  #createFooter(rowCount, total, error, suggestions) {
    if (rowCount < total) {
      return h("button", { className: "link", onclick: () => this.#loadPage(rowCount) }, `Show more (${(total - rowCount).toLocaleString("en")} left)`);
    }
    if (total) return null;
    if (error || !this.#filter.query) return error ?? "There are none.";
    const createSuggestion = (query) => {
      const onclick = () => {
        $("search").focus();
        this.setFilter({ query: ($("search").value = query) });
      };
      return [" ", h("button", { className: "link", onclick }, query)];
    };
    const advice = suggestions.length ? ["Nearest words:", ...suggestions.flatMap(createSuggestion)] : [`Any id from 0 to ${this.overview.neurons - 1} works.`];
    return h("span", {}, "No neuron matches. ", advice);
  }

  #createRow(id, note, ...details) {
    const label = h("span", { className: "titled" }, this.createLabel(id), note && h("span", { className: "hint" }, note));
    const row = h(
      "li",
      {},
      h("button", { className: "choose", title: "Colour the map by this neuron", onclick: () => this.state.selectNeuron(id) }, label, details),
      h("button", { className: "icon add", title: "Clamp this neuron", ariaLabel: `Clamp neuron ${id}`, onclick: () => this.state.clampNeuron(id) }, "+"),
    );
    row.dataset.id = id;
    this.#markRow(row);
    return row;
  }

  #createThumbnails(indices) {
    const images = indices.map((index) => this.overview.gallery[index]);
    return h("span", { className: "thumbnails" }, images.map(({ url }) => h("img", { loading: "lazy", src: url, alt: "" })));
  }
}
