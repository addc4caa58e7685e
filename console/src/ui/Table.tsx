// A table that draws only the rows in view, so that its length does not matter.

import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown, ArrowUp } from "lucide-react";
import { type ReactNode, useRef, useState } from "react";
import { WholeText } from "./dialogs";
import { moment } from "./format";
import { Empty } from "./layout";

const ROW_HEIGHT = 38;
const FLEXIBLE_WIDTH = 170;
/** With room for an icon. A name has at most 63 characters. */
const [FIT_PADDING, FIT_CHARACTER, MAX_FIT] = [52, 7.2, 560];

export interface Column<Row> {
  title: string;
  /** What a `sort` calls it, if titles can repeat. */
  id?: string;
  /** What it sorts by, and shows unless there is a `cell`. */
  value: (row: Row) => string | number | null;
  cell?: (row: Row) => ReactNode;
  numeric?: boolean;
  /** Orders values that are text. */
  compare?: (a: string, b: string) => number;
  /** "fit" is that of its longest value. Columns without one share what is left. */
  width?: number | "fit";
  /** A click shows a value whole. */
  expands?: boolean;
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

/** A column of times, which sorts by them and not by their words. */
export function when<Row>(title: string, value: (row: Row) => number): Column<Row> {
  return { title, value, cell: (row) => moment(value(row)), width: 150 };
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
  const column = columns.find(({ id, title }) => (id ?? title) === order.replace(/^-/, ""));
  if (!column) return rows;
  const sign = order.startsWith("-") ? -1 : 1;
  return rows.toSorted((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return sign * (typeof a === "number" ? a - Number(b) : (column.compare ?? collator.compare)(a, String(b)));
  });
}

function widthOf<Row>({ title, width, value }: Column<Row>, rows: Row[]) {
  if (width !== "fit") return width;
  const longest = rows.reduce((most, row) => Math.max(most, String(value(row) ?? "").length), title.length);
  return Math.min(MAX_FIT, FIT_PADDING + FIT_CHARACTER * longest);
}

function Header<Row>({ column, width, sort }: { column: Column<Row>; width?: number; sort: Props<Row>["sort"] }) {
  const { title, id = title, numeric } = column;
  const direction = sort?.[0] === id ? "ascending" : sort?.[0] === `-${id}` ? "descending" : undefined;
  const descendNext = direction ? direction === "ascending" : numeric;
  return (
    <th scope="col" className={numeric ? "numeric" : undefined} style={{ width }} aria-sort={direction}>
      {sort && title ? (
        <button type="button" onClick={() => sort[1](descendNext ? `-${id}` : id)}>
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
  const [opened, setOpened] = useState<{ title: string; text: string }>();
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
  const widths = columns.map((column) => widthOf(column, rows));
  const minWidth = widths.reduce((total: number, width) => total + (width ?? FLEXIBLE_WIDTH), 0);
  const content = ({ title, value, cell, expands }: Column<Row>, row: Row) => {
    const [text, shown] = [value(row), cell ? cell(row) : (value(row) ?? "–")];
    if (!expands || !text) return shown;
    return (
      <button type="button" className="expands" onClick={() => setOpened({ title, text: String(text) })}>
        {shown}
      </button>
    );
  };
  return (
    <div className="table" ref={scroller} tabIndex={0}>
      <table aria-label={label} aria-rowcount={rows.length + 1} style={{ minWidth }}>
        <thead>
          <tr>
            {columns.map((column, at) => (
              <Header key={at} column={column} width={widths[at]} sort={sort} />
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
              {columns.map((column, at) => (
                <td
                  key={at}
                  className={column.numeric ? "numeric" : undefined}
                  title={typeof column.value(row) === "string" ? String(column.value(row)) : undefined}
                >
                  {content(column, row)}
                </td>
              ))}
            </tr>
          ))}
          {spacer(rows.length - first - shown.length)}
        </tbody>
      </table>
      {rows.length === 0 && <Empty title={empty} />}
      {opened && <WholeText {...opened} onClose={() => setOpened(undefined)} />}
    </div>
  );
}
