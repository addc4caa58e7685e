// CSV that is safe to open in a spreadsheet.

/** `digits` is a number as the server wrote it, which may have more of them than a JavaScript number. */
type Cell = string | number | { digits: string } | null;

const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/;

/** A spreadsheet would run text that starts like a formula, so that gets an apostrophe first. */
function field(cell: Cell): string {
  if (cell === null || typeof cell === "number") return String(cell ?? "");
  if (typeof cell !== "string") return NUMBER.test(cell.digits) ? cell.digits : field(cell.digits);
  const isFormula = /^([\t\r\n]|\s*[=+\-@＝＋－＠])/.test(cell) && !NUMBER.test(cell);
  return `"${isFormula ? "'" : ""}${cell.replaceAll('"', '""')}"`;
}

export const toCsv = (rows: Cell[][]) => rows.map((row) => `${row.map(field).join(",")}\r\n`).join("");

export function downloadCsv(name: string, rows: Cell[][]) {
  const href = URL.createObjectURL(new Blob([toCsv(rows)], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
