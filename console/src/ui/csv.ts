// CSV that is safe to open in a spreadsheet.

type Cell = string | number | null;

/** A spreadsheet would run text that starts like a formula, so that gets an apostrophe first. */
function field(cell: Cell) {
  if (typeof cell !== "string") return String(cell ?? "");
  const isFormula = /^([\t\r\n]|\s*[=+\-@＝＋－＠])/.test(cell) && !/^-\d+(\.\d+)?$/.test(cell);
  return `"${isFormula ? "'" : ""}${cell.replaceAll('"', '""')}"`;
}

export const toCsv = (rows: Cell[][]) => rows.map((row) => `${row.map(field).join(",")}\r\n`).join("");

export function downloadCsv(name: string, rows: Cell[][]) {
  const href = URL.createObjectURL(new Blob([toCsv(rows)], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
