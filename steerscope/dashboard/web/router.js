// The two views, and the browser's history. A hash that starts with #study belongs to the study view.

import { $, renderToggleGroup } from "./dom.js";
import { getStudyHash, showStudy } from "./study-view.js";

const VIEW_LABELS = { explorer: "Explore", study: "The k* study" };

export class Router {
  onNavigate = null; // called when the user navigates to an entry of the explorer
  #explorerEntry = { hash: "#", snapshot: null };

  constructor() {
    addEventListener("popstate", () => {
      this.#render();
      if (this.view === "explorer") this.onNavigate?.();
    });
    this.#render();
  }

  get view() {
    return location.hash.startsWith("#study") ? "study" : "explorer";
  }

  // The entry holds `snapshot` too, since a link has neither an upload nor the titles of the edits.
  saveExplorerEntry(hash, snapshot, isNewEntry) {
    this.#explorerEntry = { hash, snapshot };
    if (this.view === "explorer") history[isNewEntry ? "pushState" : "replaceState"]({ snapshot }, "", new URL(hash, location));
  }

  #openView(view) {
    if (view === this.view) return;
    const { hash, snapshot } = view === "study" ? { hash: getStudyHash() } : this.#explorerEntry;
    history.pushState({ snapshot }, "", new URL(hash, location));
    this.#render();
  }

  #render() {
    const { view } = this;
    const hadFocus = $(view === "study" ? "explorer" : "study").contains(document.activeElement);
    renderToggleGroup($("views"), VIEW_LABELS, view, (nextView) => this.#openView(nextView));
    for (const id of ["explorer", "about"]) $(id).hidden = view !== "explorer";
    if ($("study").hidden !== (view !== "study")) scrollTo(0, 0);
    $("study").hidden = view !== "study";
    if (hadFocus) $("views").querySelector("[aria-pressed=true]").focus();
    if (view !== "study") return;
    document.querySelector("#steerscope dialog[open]")?.close();
    showStudy();
  }
}
