// What the last request gave: tables, tags, notices and its error.

import { Download } from "lucide-react";
import { useState } from "react";
import { type Heading, isNumeric, type TextRow } from "../../api/protocol";
import { Segments, Status } from "../../ui/controls";
import { downloadCsv } from "../../ui/csv";
import { count, duration, plural } from "../../ui/format";
import { Message } from "../../ui/layout";
import { type Column, Table } from "../../ui/Table";
import { type Contents, type LiveRow, offsetOf, type Result, type Transcript } from "./transcript";

const CANCELED = "57014";
const [CHARACTER_WIDTH, CELL_PADDING, MAX_CHARACTERS, ROWS_MEASURED] = [7.8, 36, 60, 100];

/** Each is as wide as its first values, and a last, empty one takes the rest. */
function columnsOf<Row>(headings: Heading[], rows: Row[], valuesOf: (row: Row) => TextRow): Column<Row>[] {
  const columns = headings.map(({ name, type }, at): Column<Row> => {
    const text = (row: Row) => valuesOf(row)[at] ?? null;
    const longest = Math.max(name.length + 2, ...rows.slice(0, ROWS_MEASURED).map((row) => text(row)?.length ?? 0));
    const numeric = isNumeric(type);
    return {
      title: name,
      numeric,
      width: CELL_PADDING + CHARACTER_WIDTH * Math.min(longest, MAX_CHARACTERS),
      value: (row) => (numeric && text(row) !== null ? Number(text(row)) : text(row)),
      cell: (row) => text(row) ?? <small>NULL</small>,
    };
  });
  return [...columns, { title: "", value: () => "" }];
}

function Rows({ columns, rows }: { columns: Heading[]; rows: TextRow[] }) {
  const sort = useState("");
  const texts = rows.length > 0 && columns.length === 1 && columns[0]?.name === "QUERY PLAN" ? rows.flat() : undefined;
  if (texts) return <pre className="sql plan">{texts.join("\n")}</pre>;
  return (
    <Table label="Rows" columns={columnsOf(columns, rows, (row) => row)} rows={rows} sort={sort} empty="No rows." />
  );
}

/** Sorted, so that a row that changes stays where it was. */
function LiveRows({ headings, contents }: { headings: Heading[]; contents: Contents }) {
  const own = headings.slice(contents.diffColumn + 1);
  const sort = useState(own[0]?.name ?? "");
  const rows = [...contents.rows.values()];
  const hasCopies = rows.some(({ copies }) => copies !== 1);
  const columns = columnsOf<LiveRow>(hasCopies ? [...own, { name: "copies", type: "bigint" }] : own, rows, (row) => [
    ...row.values,
    String(row.copies),
  ]);
  return (
    <Table
      label="Live rows"
      columns={columns}
      rows={rows}
      sort={sort}
      empty="No rows yet."
      rowKey={({ key }) => key}
      rowClass={({ isChange }) => (isChange ? "changed" : undefined)}
    />
  );
}

function ResultView({ result, isRunning }: { result: Result; isRunning: boolean }) {
  const [view, setView] = useState("table");
  const { columns, rows, received, contents, tag } = result;
  if (columns.length === 0) return <p className="done">{tag}</p>;
  const isLive = contents && view === "table";
  return (
    <section className="card result">
      <header>
        {contents && <Status status={isRunning && !tag ? "live" : "stopped"} />}
        <span className="about">
          {plural(isLive ? contents.rows.size : received, contents && !isLive ? "change" : "row")}
          {!isLive &&
            received > rows.length &&
            `, of which the ${contents ? "newest" : "first"} ${count(rows.length)} are kept`}
        </span>
        <div className="actions">
          {contents ? (
            <Segments
              label="View"
              value={view}
              onChange={setView}
              options={[
                ["table", "Table"],
                ["changes", "Changes"],
              ]}
            />
          ) : (
            <button
              className="button quiet"
              onClick={() => downloadCsv("result.csv", [columns.map(({ name }) => name), ...rows])}
            >
              <Download size={14} /> CSV
            </button>
          )}
        </div>
      </header>
      {isLive ? (
        <LiveRows headings={columns} contents={contents} />
      ) : (
        <Rows columns={columns} rows={contents ? rows.toReversed() : rows} />
      )}
    </section>
  );
}

function Position({ sql, position }: { sql: string; position: number }) {
  const before = sql.slice(0, offsetOf(sql, position)).split("\n");
  const [prefix, line] = [`LINE ${before.length}: `, sql.split("\n")[before.length - 1]];
  const indent = (prefix + before.at(-1)).replace(/[^\t]/gu, " ");
  return <pre className="sql plan">{`${prefix}${line}\n${indent}^`}</pre>;
}

export function Output({ transcript: { sql, results, notices, error, began, ended } }: { transcript: Transcript }) {
  const wasCanceled = error?.code === CANCELED && error.message.includes("user request");
  return (
    <div className="output" role="region" aria-label="Output">
      {notices.map((notice, at) => (
        <Message key={at} report={notice} />
      ))}
      {results.map((result, at) => (
        <ResultView key={at} result={result} isRunning={ended === undefined} />
      ))}
      {error && !wasCanceled && <Message report={error} />}
      {error?.position && (
        <div className="card">
          <Position sql={sql} position={error.position} />
        </div>
      )}
      <small role="status">
        {ended === undefined ? "Running…" : `${wasCanceled ? "Canceled after" : "Took"} ${duration(ended - began)}`}
      </small>
    </div>
  );
}
