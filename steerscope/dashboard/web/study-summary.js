// Every encoder and attribute in one table, beside the post's figures.

import { h } from "./dom.js";
import { formatDecimal } from "./format.js";
import { createCsvButton, createEstimateCell, createHeaderRow, createHint, createMissingCell, createTable, createTableContainer, formatRange, toEstimateColumns } from "./study-elements.js";
import { POST_RESULTS } from "./study-post.js";
import { findNearestPoint, formatAttribute } from "./study-results.js";

const MIN_AUC = 0.75; // as in steering/attributes/prompts.py

// `onSelect({ encoder, attribute })` is called for a click on a row's name.
export function createSummarySection(results, onSelect) {
  const rows = listRows(results);
  const createGroupHeader = (text, colSpan) => h("th", { scope: "colgroup", colSpan }, text);
  const headerRows = [
    h("tr", {}, h("td"), createGroupHeader("Ours, on held-out objects", 4), createGroupHeader("Ours, by the post's protocol", 3), createGroupHeader("The post's", 2)),
    createHeaderRow(["Attribute, encoder", "k* of fitting images", "Shuffled", "Tower gap closed", "Word gap closed", "k* of all images", "Shuffled", "Tower gap closed", "k*", "Tower gap closed"]),
  ];
  const table = createTableContainer("summary-table", "Summary of the encoders and attributes");
  table.append(createTable(headerRows, rows.map((row) => createRow(row, onSelect))));
  const csvButton = createCsvButton("the summary", () => ({ name: "summary", rows: rows.map(toCsvRow) }));
  return h(
    "section",
    { id: "study-summary" },
    h("div", { className: "heading" }, h("h2", {}, "Does swapping k* directions steer the attribute?"), csvButton),
    h("p", {}, describeGaps(rows)),
    table,
    createHint(
      "Each gap closed is the PCA swap's at K = k*; the post's is at its published K nearest to its k*, on other renders. Shuffled is k* with shuffled labels, " +
        `which is what no signal gives. ≈ k* cannot be told from its shuffled value. † The readout hardly tells the real classes apart (AUC under ${MIN_AUC}), so the figure means little. ` +
        "In the post, the probability of PaliGemma's target word moves by -0.045 to 0.008 at every K.",
    ),
  );
}

function describeGaps(rows) {
  const rowsByAttribute = Map.groupBy(rows.filter(({ heldOut }) => heldOut?.gap), ({ attribute }) => attribute);
  const shares = [...rowsByAttribute].map(([attribute, group]) => `${formatRange(group.map(({ heldOut }) => heldOut.gap.value))} for ${formatAttribute(attribute).toLowerCase()}`);
  return shares.length ? `On held-out objects, the tower's gap closed is ${new Intl.ListFormat("en").format(shares)}.` : "";
}

function listRows(results) {
  const encoders = { ...results.encoders, paligemma: results.encoders.paligemma ?? { title: "PaliGemma" } };
  const rows = results.attributes.flatMap((attribute) =>
    Object.entries(encoders).map(([encoder, { title }]) => {
      const post = POST_RESULTS[encoder]?.[attribute];
      return {
        encoder,
        attribute,
        title,
        isSelectable: encoder in results.encoders,
        isDistinct: results.getReport({ encoder, attribute })?.distinct,
        heldOut: findResultAtKstar(results, { encoder, attribute, protocol: "held-out" }),
        study: findResultAtKstar(results, { encoder, attribute, protocol: "study" }),
        post: post && { kstar: post.kstar, ...findNearestPoint(post.points, post.kstar) },
      };
    }),
  );
  return rows.filter(({ heldOut, study, post }) => heldOut || study || post);
}

// From the sweep, or else from the bundle's evaluation, whose PCA swap is at k*.
function findResultAtKstar(results, selection) {
  const sweep = results.getSweep(selection);
  if (sweep) return { ...sweep, ...sweep.points.find(({ method, rank }) => method === "swap" && rank === sweep.kstar) };
  const evaluation = results.getEvaluations(selection).find(({ method }) => method === "swap");
  return evaluation && { ...results.bundle.attributes[selection.attribute], ...evaluation };
}

function createRow({ encoder, attribute, title, isSelectable, isDistinct, heldOut, study, post }, onSelect) {
  const createCells = (result, kstarSuffix) => [
    h("td", {}, `${result.kstar}${kstarSuffix}`),
    h("td", {}, String(result.kstar_shuffled)),
    createEstimateCell(result.gap, result.tower_auc < MIN_AUC && " †"),
  ];
  const createWordsCell = ({ words, words_auc: auc }) => (words ? createEstimateCell(words) : createMissingCell(1, auc === null ? "no language model" : "cannot see it"));
  const name = `${formatAttribute(attribute)}, ${title}`;
  const postCells = post && [h("td", {}, String(post.kstar)), h("td", {}, formatDecimal(post.gap.value), h("span", { className: "hint interval" }, ` at K = ${post.rank}`))];
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, isSelectable ? h("button", { className: "link", onclick: () => onSelect({ encoder, attribute }) }, name) : name),
    heldOut ? [...createCells(heldOut, ""), createWordsCell(heldOut)] : createMissingCell(4),
    study ? createCells(study, isDistinct ? "" : " ≈") : createMissingCell(3),
    postCells ?? createMissingCell(2, "not in the post"),
  );
}

function toCsvRow({ title, attribute, heldOut, study, post }) {
  const toColumns = (prefix, result) => ({
    [`${prefix}_kstar`]: result?.kstar,
    [`${prefix}_kstar_shuffled`]: result?.kstar_shuffled,
    [`${prefix}_tower_auc`]: result?.tower_auc,
    ...toEstimateColumns({ [`${prefix}_tower_gap`]: result?.gap }),
  });
  return {
    encoder: title,
    attribute,
    ...toColumns("held_out", heldOut),
    ...toEstimateColumns({ held_out_word_gap: heldOut?.words }),
    ...toColumns("study", study),
    post_kstar: post?.kstar,
    post_rank: post?.rank,
    post_tower_gap: post?.gap.value,
  };
}
