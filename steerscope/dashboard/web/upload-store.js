// Uploads. The browser keeps each file in IndexedDB, so that a reload can send it to the server again.

import { reconnect, server } from "./api.js";
import { createRandomId } from "./values.js";

const STORE_NAME = "uploads";
const MAX_STORED_FILES = 8;
const MAX_AGE_MS = 24 * 3600 * 1000;

export class UploadStore {
  #files = new Map(); // by key, for a browser that denies storage
  #images = new Map(); // by key, those that the server has

  constructor(gradio, maxUploadMb) {
    Object.assign(this, { gradio, maxUploadMb });
    evictFiles();
  }

  // Resolves to the image for the image panel, or to `{ error }`.
  async addFile(file) {
    if (file.size > this.maxUploadMb * 2 ** 20) return { error: `'${file.name}' is over the limit of ${this.maxUploadMb} MB.` };
    const key = `${Date.now()}-${createRandomId()}`; // keys sort by age
    const image = await this.#sendFile(key, file);
    if (!image.error) await accessStore((store) => store.put(file, key)).then(evictFiles);
    return image;
  }

  // `key` is the `reference` of an earlier result of `addFile`.
  async getImage(key) {
    if (this.#images.has(key)) return this.#images.get(key);
    const file = this.#files.get(key) ?? (await accessStore((store) => store.get(key)));
    return file ? this.#sendFile(key, file) : { error: "The browser no longer has that upload: upload the image again." };
  }

  // The server deletes old uploads. Resolves to the new image if it had deleted this one, and otherwise to null.
  async renewImage({ reference: key, source }) {
    if (!(await server.preview(source.upload)).error) return null;
    this.#images.delete(key);
    const image = await this.getImage(key);
    return image.error ? null : image;
  }

  async #sendFile(key, file) {
    const { path } = (await this.gradio.upload(file).catch(() => null)) ?? {};
    if (!path) {
      reconnect();
      return { error: `'${file.name}' could not be uploaded.`, isOffline: true };
    }
    const preview = await server.preview(path);
    if (preview.error) return preview;
    this.#files.set(key, file);
    this.#images.set(key, { url: preview.url, name: file.name, source: { upload: path }, reference: key });
    return this.#images.get(key);
  }
}

async function evictFiles() {
  const keys = (await accessStore((store) => store.getAllKeys())) ?? [];
  const lastExpiredKey = keys.findLast((key, index) => index < keys.length - MAX_STORED_FILES || parseInt(key) < Date.now() - MAX_AGE_MS);
  if (lastExpiredKey) await accessStore((store) => store.delete(IDBKeyRange.upperBound(lastExpiredKey)));
}

// Resolves to the result of the request that `createRequest(store)` returns, or to null if storage is denied or full.
function accessStore(createRequest) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("steerscope");
    opening.onerror = reject;
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE_NAME);
    opening.onsuccess = () => resolve(opening.result);
  })
    .then((database) => {
      const request = createRequest(database.transaction(STORE_NAME, "readwrite").objectStore(STORE_NAME));
      database.close(); // after the transaction
      return new Promise((resolve, reject) => Object.assign(request.transaction, { oncomplete: () => resolve(request.result), onabort: reject }));
    })
    .catch(() => null);
}
