// The study view's selection, and its form in the URL hash.

import { formatAttribute, formatDirection } from "./study-results.js";

export const STUDY_HASH = "#study";
export const KSTAR = "kstar"; // the value of `k` that follows each sweep's own k*

const PROTOCOL_LABELS = { "held-out": "Held-out objects", study: "The post's protocol" };
const MEASURE_LABELS = { gap: "Tower", words: "Words", identity: "Identity" };

// For each field but `k`, an object from value to label. The first value is the default.
export function getOptions(results, attribute) {
  const mapToLabels = (keys, getLabel) => Object.fromEntries(keys.map((key) => [key, getLabel(key)]));
  const directions = results.getDirections(attribute);
  const encoders = new Set([results.bundle.encoder, ...Object.keys(results.encoders)]);
  return {
    encoder: mapToLabels([...encoders], (key) => results.encoders[key].title),
    attribute: mapToLabels(results.attributes, formatAttribute),
    direction: mapToLabels([...directions.keys()], (key) => formatDirection(directions.get(key))),
    protocol: PROTOCOL_LABELS,
    measure: MEASURE_LABELS,
  };
}

// Returns `{ selection, invalidFields }`. A missing or invalid field takes its default.
export function parseSelection(results, hash) {
  const fields = new URLSearchParams(hash.slice(STUDY_HASH.length));
  const attribute = results.attributes.find((name) => name === fields.get("attribute")) ?? results.attributes[0];
  const selection = {};
  for (const [field, labels] of Object.entries(getOptions(results, attribute))) {
    selection[field] = Object.hasOwn(labels, fields.get(field)) ? fields.get(field) : Object.keys(labels)[0];
  }
  selection.k = /^\d{1,4}$/.test(fields.get("k")) ? fields.get("k") : KSTAR;
  return { selection, invalidFields: Object.keys(selection).filter((field) => fields.has(field) && fields.get(field) !== selection[field]) };
}

// A null field is left out, and so takes its default.
export const formatSelection = (selection) => `${STUDY_HASH}?${new URLSearchParams(Object.entries(selection).filter(([, value]) => value !== null))}`;
