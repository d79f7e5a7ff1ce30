// The page's initial data. The server sends the gallery in columns, and the page uses one object per image.

import { server } from "./api.js";

export async function loadOverview() {
  const overview = await server.overview();
  return overview?.gallery ? { ...overview, gallery: createGalleryRows(overview.gallery) } : overview;
}

export function decodeBase64(text) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  return bytes.buffer;
}

function createGalleryRows({ directoryUrl, files, names, captions, captionAuthors, credits, ...arrays }) {
  const positions = new Float32Array(decodeBase64(arrays.positions));
  const neurons = new Uint32Array(decodeBase64(arrays.neurons));
  const activations = new Float16Array(decodeBase64(arrays.activations));
  const neuronCount = neurons.length / files.length; // per image, padded with activations of 0
  return files.map((file, index) => ({
    url: `${directoryUrl}/${encodeURIComponent(file)}`,
    name: names[index] ?? file,
    caption: captions[index],
    captionBy: captionAuthors[index],
    credit: { kind: credits.kind[index], author: credits.author[index], source: credits.source[index], license: credits.license[index] },
    position: [positions[2 * index], positions[2 * index + 1]],
    get neurons() {
      const start = index * neuronCount;
      return Array.from(neurons.subarray(start, start + neuronCount), (id, rank) => [id, activations[start + rank]]).filter(([, value]) => value);
    },
  }));
}
