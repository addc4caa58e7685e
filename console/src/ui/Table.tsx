// A table that draws only the rows in view, so that its length does not matter.

import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown, ArrowUp } from "lucide-react";
import { type ReactNode, useRef } from "react";
import { Empty } from "./layout";

const ROW_HEIGHT = 38;
const FLEXIBLE_WIDTH = 170;

export interface Column<Row> {
  title: string;
  /** What it sorts by, and shows unless there is a `cell`. */
  value: (row: Row) => string | number | null;
  cell?: (row: Row) => ReactNode;
  numeric?: boolean;
  /** Columns without one share what is left. */
  width?: number;
}

/** A column of numbers. */
export function figure<Row>(
  title: string,
  value: (row: Row) => number | null,
  show: (value: number | null) => string,
  width = 110,
): Column<Row> {
  return { title, value, cell: (row) => show(value(row)), numeric: true, width };
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  empty: string;
  /** A column's title, after "-" for descending order, and how to change it. */
  sort?: readonly [string, (sort: string) => void];
  rowKey?: (row: Row) => string;
  rowClass?: (row: Row) => string | undefined;
}

const collator = new Intl.Collator("en", { numeric: true });

/** What is not known goes last, either way. */
function sorted<Row>(rows: Row[], columns: Column<Row>[], order: string) {
  const column = columns.find(({ title }) => title === order.replace(/^-/, ""));
  if (!column) return rows;
  const sign = order.startsWith("-") ? -1 : 1;
  return rows.toSorted((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return sign * (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b)));
  });
}

function Header<Row>({ column: { title, numeric, width }, sort }: { column: Column<Row>; sort: Props<Row>["sort"] }) {
  const direction = sort?.[0] === title ? "ascending" : sort?.[0] === `-${title}` ? "descending" : undefined;
  const descendNext = direction ? direction === "ascending" : numeric;
  return (
    <th scope="col" className={numeric ? "numeric" : undefined} style={{ width }} aria-sort={direction}>
      {sort ? (
        <button type="button" onClick={() => sort[1](descendNext ? `-${title}` : title)}>
          {title}
          {direction && (direction === "ascending" ? <ArrowUp size={12} /> : <ArrowDown size={12} />)}
        </button>
      ) : (
        title
      )}
    </th>
  );
}

export function Table<Row>({ label, columns, rows, empty, sort, rowKey, rowClass }: Props<Row>) {
  const scroller = useRef<HTMLDivElement>(null);
  const view = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 15,
  });
  const items = view.getVirtualItems();
  const first = items[0]?.index ?? 0;
  const shown = sorted(rows, columns, sort?.[0] ?? "").slice(first, first + items.length);
  const spacer = (count: number) => count > 0 && <tr aria-hidden style={{ height: count * ROW_HEIGHT }} />;
  const minWidth = columns.reduce((total, { width }) => total + (width ?? FLEXIBLE_WIDTH), 0);
  return (
    <div className="table" ref={scroller} tabIndex={0}>
      <table aria-label={label} aria-rowcount={rows.length + 1} style={{ minWidth }}>
        <thead>
          <tr>
            {columns.map((column, at) => (
              <Header key={at} column={column} sort={sort} />
            ))}
          </tr>
        </thead>
        <tbody>
          {spacer(first)}
          {shown.map((row, at) => (
            <tr
              key={rowKey?.(row) ?? first + at}
              className={rowClass?.(row)}
              aria-rowindex={first + at + 2}
              style={{ height: ROW_HEIGHT }}
            >
              {columns.map(({ value, cell, numeric }, at) => (
                <td
                  key={at}
                  className={numeric ? "numeric" : undefined}
                  title={numeric ? undefined : String(value(row) ?? "")}
                >
                  {cell ? cell(row) : (value(row) ?? "–")}
                </td>
              ))}
            </tr>
          ))}
          {spacer(rows.length - first - shown.length)}
        </tbody>
      </table>
      {rows.length === 0 && <Empty title={empty} />}
    </div>
  );
}
