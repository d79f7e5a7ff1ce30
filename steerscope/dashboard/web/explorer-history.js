// Records the explorer's snapshots for Back, Forward, Undo and a reload, and restores them.
// Another neuron, image or dialog is a new entry of the browser's history. Other edits are a step of Undo.

import { onReconnect } from "./api.js";
import { setNotice } from "./dom.js";
import { formatLink, parseLink } from "./link.js";
import { readSession, writeSession } from "./session.js";
import { UndoStack } from "./undo-stack.js";
import { isEqual } from "./values.js";

const ENTRY_FIELDS = ["neuron", "image", "dialog"];

export class ExplorerHistory {
  snapshot = null; // the last one recorded
  #restoreId = 0; // identifies the latest restore, which waits for the server
  #isRecordScheduled = false;

  constructor(state, router) {
    Object.assign(this, { state, router });
    this.undoStack = new UndoStack((fields) => this.#restoreUndoStep(fields));
    router.onNavigate = () => this.#openEntry();
    const observer = new MutationObserver(() => this.scheduleRecord());
    for (const dialog of document.querySelectorAll("#steerscope dialog")) observer.observe(dialog, { attributeFilter: ["open"] });
  }

  openInitialEntry() {
    return this.#openEntry(readSession("snapshot"));
  }

  // One action may change several parts of the state, and is recorded once.
  scheduleRecord() {
    if (this.#isRecordScheduled || !this.state.run.request) return;
    this.#isRecordScheduled = true;
    queueMicrotask(() => {
      this.#isRecordScheduled = false;
      this.#recordSnapshot();
    });
  }

  #recordSnapshot({ replacesEntry = false, isUndoable = true } = {}) {
    const [previous, snapshot] = [this.snapshot, this.state.createSnapshot()];
    const isChanged = !isEqual(previous, snapshot);
    if (!(isChanged || replacesEntry)) return;
    this.#restoreId++;
    this.snapshot = snapshot;
    if (previous && isUndoable) this.undoStack.recordChange(previous, snapshot);
    const isNewEntry = previous && !replacesEntry && ENTRY_FIELDS.some((name) => previous[name] !== snapshot[name]);
    this.router.saveExplorerEntry(formatLink(snapshot), snapshot, isNewEntry);
    writeSession("snapshot", snapshot);
  }

  // `defaultSnapshot` is for an entry that has neither a snapshot nor a link.
  async #openEntry(defaultSnapshot) {
    const { state } = this;
    const restoreId = ++this.#restoreId;
    const stored = history.state?.snapshot;
    const snapshot = stored?.bundle === state.overview.bundle ? stored : ((await parseLink(location.hash, state.overview.bundle)) ?? defaultSnapshot);
    const image = snapshot && !snapshot.error ? await state.loadImage(snapshot.image) : null;
    if (restoreId !== this.#restoreId) return;
    const failure = [snapshot, image].find((result) => result?.error);
    if (failure?.isOffline) return onReconnect(() => restoreId === this.#restoreId && this.#openEntry(defaultSnapshot));
    if (image) state.applySnapshot(snapshot, image.error ? state.getGalleryImage(0) : image, false);
    else if (!this.snapshot) state.openPreset(state.panels.examples.defaultPreset, false);
    this.#recordSnapshot({ replacesEntry: true });
    if (failure || snapshot?.notice) setNotice(failure?.error ?? snapshot.notice);
  }

  // Resolves to the snapshot that `fields` replaced, or to null if they could not be restored.
  async #restoreUndoStep(fields) {
    const image = await this.state.loadImage(fields.image ?? this.snapshot.image);
    if (image.isOffline) return null;
    const previous = this.snapshot;
    this.state.applySnapshot({ ...previous, ...fields }, image.error ? this.state.panels.image.currentImage : image, true);
    this.#recordSnapshot({ isUndoable: false });
    if (image.error) setNotice(image.error);
    return previous;
  }
}
