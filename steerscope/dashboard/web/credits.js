// Each image's author, source and license.

import { $, h } from "./dom.js";

export function showCredit(image) {
  $("credit").replaceChildren(...createCreditNodes(image));
  $("credit").title = $("credit").textContent;
}

export function showCreditsDialog(gallery) {
  const createRow = (image) => h("li", {}, h("img", { loading: "lazy", src: image.url, alt: "" }), h("span", {}, createCreditNodes(image)));
  $("credits").querySelector("ul").replaceChildren(...gallery.map(createRow));
  $("credits").showModal();
}

// An image without a credit has only its name.
export function listCreditParts({ name, credit: { author, license, source } = {} }) {
  const parts = [author, license, source].filter(Boolean);
  return parts.length ? parts : [name];
}

function createCreditNodes(image) {
  const isLink = (part) => part === image.credit?.source && /^https?:\/\//.test(part);
  const createNode = (part) => (isLink(part) ? h("a", { href: part, target: "_blank", rel: "noreferrer" }, part.split("/")[2]) : part);
  return listCreditParts(image).flatMap((part, index) => (index ? [" · ", createNode(part)] : [createNode(part)]));
}
