// The explorer's state as a URL hash. A hash is not sent with the request for the page, so the prompt stays private.

import { server } from "./api.js";

export function formatLink({ bundle, neuron, image, edits, prompt, dialog }) {
  const fields = { bundle, neuron, image: Number.isInteger(image) ? image : "upload", edits: JSON.stringify(edits), prompt };
  return `#${new URLSearchParams({ ...fields, ...(dialog && { dialog }) })}`;
}

// Resolves to the snapshot in `hash` as validated by the server, to null if it has none, or to `{ error }`.
export async function parseLink(hash, bundle) {
  const fields = Object.fromEntries(new URLSearchParams(hash.slice(1)));
  if (!["neuron", "image", "edits", "prompt"].some((name) => name in fields)) return null;
  if ((fields.bundle ?? bundle) !== bundle) return { error: "This link is for another bundle, or an earlier release of this one: its neurons or gallery images differ." };
  const isUpload = fields.image === "upload";
  const image = isUpload ? 0 : Number(fields.image ?? 0);
  let edits;
  try {
    edits = JSON.parse(fields.edits ?? "[]");
  } catch {
    return { error: "This link's edits cannot be read: it may have been cut short." };
  }
  const neuron = fields.neuron ? Number(fields.neuron) : null;
  const response = await server.restore({ gallery: image, edits, prompt: fields.prompt, neuron: Number.isNaN(neuron) ? fields.neuron : neuron });
  if (response.error) return { ...response, error: `This link cannot be opened. ${response.error}` };
  const notice = isUpload && "This link was made with an upload, which a link cannot hold. Upload that image to get its result.";
  return { ...response, image, neuron, dialog: fields.dialog, notice };
}
