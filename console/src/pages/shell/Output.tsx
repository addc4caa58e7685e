// What the last script gave: tables, tags, notices and its error.

import { Download } from "lucide-react";
import { useState } from "react";
import { useIdentity } from "../../api/login";
import { type Heading, isNumeric, type TextRow } from "../../api/protocol";
import { useClusters } from "../../catalog/clusters";
import { Segments, Status } from "../../ui/controls";
import { downloadCsv } from "../../ui/csv";
import { count, duration, plural } from "../../ui/format";
import { Message } from "../../ui/layout";
import { type Column, Table } from "../../ui/Table";
import { compareNumbers } from "./numbers";
import { useCluster } from "./session";
import type { Contents, LiveRow, Result, Transcript } from "./transcript";

const [CHARACTER_WIDTH, CELL_PADDING, MAX_CHARACTERS, MAX_DIGITS] = [7.8, 36, 60, 400];

const isLong = (text: string | null) => text !== null && (text.length > MAX_CHARACTERS || text.includes("\n"));

/** Each is as wide as its values, and a last, empty one takes the rest. Longer text opens with a click. */
function columnsOf<Row>(headings: Heading[], rows: Row[], valuesOf: (row: Row) => TextRow): Column<Row>[] {
  const columns = headings.map(({ name, type }, at): Column<Row> => {
    const text = (row: Row) => valuesOf(row)[at] ?? null;
    const longest = rows.reduce((most, row) => Math.max(most, text(row)?.length ?? 0), name.length + 2);
    const numeric = isNumeric(type);
    return {
      title: name,
      id: String(at),
      numeric,
      width: CELL_PADDING + CHARACTER_WIDTH * Math.min(longest, numeric ? MAX_DIGITS : MAX_CHARACTERS),
      value: text,
      compare: numeric ? compareNumbers : undefined,
      cell: (row) => text(row) ?? <small>NULL</small>,
      expands: rows.some((row) => isLong(text(row))),
    };
  });
  return [...columns, { title: "", id: "rest", value: () => "" }];
}

/** One row with long text, such as that of SHOW CREATE, reads better downwards. */
function Record({ columns, row }: { columns: Heading[]; row: TextRow }) {
  return (
    <dl className="record">
      {columns.map(({ name }, at) => (
        <div key={at}>
          <dt>{name}</dt>
          <dd>{row[at] ?? <small>NULL</small>}</dd>
        </div>
      ))}
    </dl>
  );
}

function Rows({ columns, rows }: { columns: Heading[]; rows: TextRow[] }) {
  const sort = useState("");
  const texts = rows.length > 0 && columns.length === 1 && columns[0]?.name === "QUERY PLAN" ? rows.flat() : undefined;
  if (texts) return <pre className="sql plan">{texts.join("\n")}</pre>;
  if (rows.length === 1 && rows[0]?.some(isLong)) return <Record columns={columns} row={rows[0]} />;
  return (
    <Table label="Rows" columns={columnsOf(columns, rows, (row) => row)} rows={rows} sort={sort} empty="No rows." />
  );
}

function download({ columns, rows }: Result) {
  const numeric = columns.map(({ type }) => isNumeric(type));
  const cells = rows.map((row) => row.map((text, at) => (text !== null && numeric[at] ? { digits: text } : text)));
  downloadCsv("result.csv", [columns.map(({ name }) => name), ...cells]);
}

/** A subscription that is open is live only while something is there to feed it. */
function Liveness() {
  const [{ isError }, clusters] = [useIdentity(), useClusters().data];
  const cluster = useCluster();
  const replicas = clusters?.find(({ name }) => name === cluster)?.replicas;
  if (isError) return <Status status="no answer" />;
  if (replicas?.every(({ status }) => status !== "online"))
    return <Status status="waiting" note="no replica is online" />;
  return <Status status="live" />;
}

/** Sorted, so that a row that changes stays where it was. */
function LiveRows({ headings, contents }: { headings: Heading[]; contents: Contents }) {
  const own = headings.slice(contents.diffColumn + 1);
  const sort = useState("0");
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
  const { columns, rows, received, contents, tag, fate } = result;
  if (columns.length === 0) return <p className={fate ? "tentative" : "done"}>{fate ? `${tag} (${fate})` : tag}</p>;
  const isLive = contents && view === "table";
  return (
    <section className="card result">
      <header>
        {contents && (isRunning && !tag ? <Liveness /> : <Status status="stopped" />)}
        <span className="about">
          {plural(isLive ? contents.rows.size : received, contents && !isLive ? "change" : "row")}
          {!isLive &&
            received > rows.length &&
            `, of which the ${contents ? "newest" : "first"} ${count(rows.length)} are kept`}
          {fate && !tag?.startsWith("SELECT") && ` (${fate})`}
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
            <button className="button quiet" onClick={() => download(result)}>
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

/** The error, and its line of the editor. */
function Fault({ transcript: { sql, origin, error, errorOffset, waiting } }: { transcript: Transcript }) {
  if (!error) return null;
  const before = sql.slice(0, errorOffset).split("\n");
  const prefix = `LINE ${(origin?.line ?? 1) + before.length - 1}: `;
  const caret = error.position ? `\n${(prefix + before.at(-1)).replace(/[^\t]/gu, " ")}^` : "";
  return (
    <>
      <Message report={error} />
      <div className="card">
        <pre className="sql plan">{prefix + sql.split("\n")[before.length - 1] + caret}</pre>
      </div>
      {waiting.length > 0 && (
        <small>The script stopped there, with {plural(waiting.length, "statement")} not run.</small>
      )}
    </>
  );
}

/** The error comes first, since a long script's results would push it out of view. */
export function Output({ transcript }: { transcript: Transcript }) {
  const { results, notices, error, waiting, began, ended } = transcript;
  const wasCanceled = transcript.wasCanceled || (!error && waiting.length > 0);
  return (
    <div className="output" role="region" aria-label="Output">
      {!wasCanceled && <Fault transcript={transcript} />}
      {notices.map((notice, at) => (
        <Message key={at} report={notice} />
      ))}
      {results.map((result, at) => (
        <ResultView key={at} result={result} isRunning={ended === undefined} />
      ))}
      <small role="status">
        {ended === undefined ? "Running…" : `${wasCanceled ? "Canceled after" : "Took"} ${duration(ended - began)}`}
      </small>
    </div>
  );
}
