// Sends the model one request at a time. A newer request cancels the running one, whose messages are discarded.

import { onReconnect, reconnect, server } from "./api.js";
import { $ } from "./dom.js";
import { createRandomId } from "./values.js";

const POLL_INTERVAL_MS = 400;
const MESSAGE_TIMEOUT_MS = 10_000;
const RESEND_TIMEOUT_MS = 2000; // after a network fault, for a running request to show that it survived

export class ModelClient {
  isReady = false;
  #status = null;
  #latestRequest = null;
  #runningRequest = null;
  #captionCount = 0; // gallery captions received so far
  #messageTimer = null;
  #pollTimer = null;

  // `callbacks` is `{ onMessage, onUnavailable, onCaptions }`.
  constructor(gradio, callbacks) {
    Object.assign(this, { gradio, callbacks });
    gradio.watch("value", () => this.#handleMessage(JSON.parse(gradio.props.value)));
    addEventListener("steerscope-refused", () => this.#handleRejection());
    addEventListener("offline", reconnect);
    onReconnect(() => this.#handleReconnection());
    this.#pollStatus();
  }

  cancelRequest() {
    if (this.#runningRequest && this.#runningRequest.id === this.#latestRequest?.id) server.drop(this.#runningRequest.id);
    this.#latestRequest = null;
  }

  submitRequest(request) {
    this.cancelRequest();
    this.#latestRequest = { ...request, id: createRandomId() };
    if (!this.isReady) this.callbacks.onUnavailable(this.#status);
    this.#sendLatestRequest();
  }

  // Replaces what is sent if the running request has to be sent again.
  amendRequest(request) {
    this.#latestRequest &&= { ...request, id: this.#latestRequest.id };
  }

  #sendLatestRequest() {
    if (!this.isReady || this.#runningRequest || !this.#latestRequest) return;
    this.#runningRequest = this.#latestRequest;
    this.gradio.steer(this.#runningRequest);
    this.#restartMessageTimer();
  }

  #handleMessage(message) {
    if (message.id !== this.#runningRequest?.id) return;
    const isLatest = message.id === this.#latestRequest?.id;
    this.#restartMessageTimer();
    if (isLatest) this.callbacks.onMessage(message);
    if (!message.done) return;
    this.#runningRequest = null;
    if (isLatest) this.#latestRequest = null;
    this.#sendLatestRequest();
  }

  #handleRejection() {
    this.#runningRequest = null;
    this.callbacks.onUnavailable({ message: "The queue is full or out of reach. Trying again" });
    clearTimeout(this.#messageTimer);
    this.#messageTimer = setTimeout(() => this.#pollStatus(), MESSAGE_TIMEOUT_MS);
    server.status(this.#captionCount); // detects a network fault, after which the request need not wait that long
  }

  #handleReconnection() {
    clearTimeout(this.#messageTimer);
    const resendRequest = () => {
      const request = this.#latestRequest;
      this.cancelRequest();
      this.#runningRequest = null;
      if (request) this.submitRequest(request);
      this.#pollStatus();
    };
    this.#messageTimer = setTimeout(resendRequest, this.#runningRequest ? RESEND_TIMEOUT_MS : 0);
  }

  // A request may be queued for long, or lost. On timeout, poll the server and unblock any newer request.
  #restartMessageTimer() {
    clearTimeout(this.#messageTimer);
    this.#messageTimer = setTimeout(async () => {
      if (!this.#runningRequest) return;
      await this.#pollStatus();
      if (this.isReady && this.#latestRequest?.id === this.#runningRequest?.id) return this.#restartMessageTimer();
      this.#runningRequest = null;
      this.#sendLatestRequest();
    }, MESSAGE_TIMEOUT_MS);
  }

  async #pollStatus() {
    const response = await server.status(this.#captionCount);
    this.#status = response.error ? { state: "waiting", message: "Reconnecting to the server", captions: [] } : response;
    const { state, message, captions, uncaptioned: uncaptionedCount } = this.#status;
    this.#captionCount += captions.length;
    this.callbacks.onCaptions(captions);
    this.isReady = state === "ready";
    $("status").dataset.state = state;
    $("status").textContent = state === "failed" ? "The model did not load" : message;
    const isCaptioning = this.isReady && uncaptionedCount > 0;
    if (isCaptioning) $("status").append(` · ${uncaptionedCount} gallery captions to come`);
    if (this.isReady) this.#sendLatestRequest();
    else if (this.#latestRequest) this.callbacks.onUnavailable(this.#status);
    clearTimeout(this.#pollTimer);
    if (response.isOffline) return; // `#handleReconnection` polls next
    if (isCaptioning || state === "waiting") this.#pollTimer = setTimeout(() => this.#pollStatus(), (isCaptioning ? 5 : 1) * POLL_INTERVAL_MS);
  }
}
