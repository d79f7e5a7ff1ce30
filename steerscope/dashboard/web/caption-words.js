// A caption's words, each a `[text, isChanged]` pair, as nodes.

import { h } from "./dom.js";

export const createWordNode = ([text, isChanged]) => (isChanged ? h("mark", {}, text) : text);

export const createWordNodes = (words) => words.flatMap((word) => [createWordNode(word), " "]);
