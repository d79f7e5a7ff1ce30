// CSV downloads.

import { h } from "./dom.js";

// The apostrophe keeps a spreadsheet from evaluating text as a formula. A negative number stays a number.
function formatCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  return `"${value.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
}

// `rows` are objects, and their keys are the columns.
export function downloadCsv(name, rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))].map((cells) => `${cells.map(formatCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  h("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
