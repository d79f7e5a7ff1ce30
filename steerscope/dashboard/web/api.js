// The server's endpoints: `server.NAME(body)` resolves to its response, or to `{ error }`.
// After a network fault the error has `isOffline`, and a banner shows until the server responds again.

import { $ } from "./dom.js";

const RECONNECT_EVENT = "steerscope-reconnected";
const RECONNECT_INTERVAL_MS = 1500;

let isReconnecting = false;

async function postJson(endpoint, body) {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(`api/${endpoint}`, { method: "POST", headers, body: JSON.stringify(body) });
    if (response.ok) return await response.json();
    // The handlers report their own errors with status 200, so one above 500 comes from a proxy.
    return { error: `The server responded with status ${response.status}.`, isOffline: response.status > 500 };
  } catch {
    return { error: "The server did not respond.", isOffline: true };
  }
}

async function callEndpoint(endpoint, body) {
  const response = await postJson(endpoint, body);
  if (response.isOffline) reconnect();
  return response;
}

export const server = new Proxy({}, { get: (_, endpoint) => (body) => callEndpoint(endpoint, body) });

// Polls until the server responds, and then calls the listeners of `onReconnect`.
export async function reconnect() {
  if (isReconnecting) return;
  isReconnecting = true;
  $("offline").hidden = false;
  do await new Promise((resolve) => setTimeout(resolve, RECONNECT_INTERVAL_MS));
  while ((await postJson("status", 0)).isOffline);
  isReconnecting = false;
  $("offline").hidden = true;
  dispatchEvent(new Event(RECONNECT_EVENT));
}

export const onReconnect = (listener) => addEventListener(RECONNECT_EVENT, listener);

// Wraps an async function so that a call resolves only if it is still the latest call.
export function discardStaleResults(fetchResult) {
  let latestCallId = 0;
  return (...args) => {
    const callId = ++latestCallId;
    return new Promise((resolve) => fetchResult(...args).then((result) => callId === latestCallId && resolve(result)));
  };
}
