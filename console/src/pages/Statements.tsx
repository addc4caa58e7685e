// The statements that have run: each by itself, and added up.

import { orderBy, SLOW, useMatches, useSeesAll } from "../api/sql";
import { SearchBox, Segments, Status } from "../ui/controls";
import { count, duration } from "../ui/format";
import { Card, Loaded, Page } from "../ui/layout";
import { useUrlState } from "../ui/memory";
import { type Column, figure, Table, when } from "../ui/Table";

const SHOWN = 500;

interface Statement {
  sql: string;
  authenticated_user: string;
  cluster_name: string;
  rows_returned: number | null;
}

const MATCHES = "strpos(lower(concat_ws(' ', sql, authenticated_user, cluster_name)), lower($1)) > 0";

const SHARED_COLUMNS: Column<Statement>[] = [
  { title: "Statement", value: (it) => it.sql, cell: (it) => <code>{it.sql}</code>, expands: true },
  { title: "Role", value: (it) => it.authenticated_user, width: 80 },
  { title: "Cluster", value: (it) => it.cluster_name, width: 100 },
];
const SHARED_ORDERS = { Statement: "sql", Role: "authenticated_user", Cluster: "cluster_name", Rows: "rows_returned" };

interface Total extends Statement {
  calls: number;
  errors: number;
  total_ms: number;
  max_ms: number;
}

const TOTAL_COLUMNS: Column<Total>[] = [
  ...SHARED_COLUMNS,
  figure("Calls", (it) => it.calls, count, 70),
  figure("Errors", (it) => it.errors, count, 65),
  figure("Rows", (it) => it.rows_returned, count, 75),
  figure("Average", (it) => it.total_ms / it.calls, duration, 85),
  figure("Longest", (it) => it.max_ms, duration, 85),
  figure("Total", (it) => it.total_ms, duration, 90),
];
const TOTAL_ORDERS = {
  ...SHARED_ORDERS,
  Calls: "calls",
  Errors: "errors",
  Average: "total_ms / calls",
  Longest: "max_ms",
  Total: "total_ms",
};

function Totals({ search }: { search: string }) {
  const sort = useUrlState("totals", "-Total");
  const query = useMatches<Total>(
    `SELECT * FROM mz_internal.mz_statement_totals WHERE ${MATCHES} ORDER BY ${orderBy(sort[0], TOTAL_ORDERS)} sql LIMIT ${SHOWN}`,
    [search],
    SLOW,
  );
  return (
    <Card title="Totals" about="Statements that differ only in their literals count as one.">
      <Loaded query={query}>
        {(rows) => (
          <Table label="Totals" columns={TOTAL_COLUMNS} rows={rows} sort={sort} empty="No statement matches." />
        )}
      </Loaded>
    </Card>
  );
}

interface Execution extends Statement {
  execution_id: number;
  began_at: number;
  duration_ms: number;
  finished_status: string;
  error_message: string | null;
}

const EXECUTION_COLUMNS: Column<Execution>[] = [
  { ...when("Began", (it) => it.began_at), width: 135 },
  ...SHARED_COLUMNS,
  {
    title: "Outcome",
    value: (it) => it.error_message ?? it.finished_status,
    cell: (it) => <Status status={it.finished_status} note={it.error_message} />,
    expands: true,
    width: 170,
  },
  figure("Rows", (it) => it.rows_returned, count, 75),
  figure("Duration", (it) => it.duration_ms, duration, 95),
];
const EXECUTION_ORDERS = {
  ...SHARED_ORDERS,
  Began: "began_at",
  Outcome: "coalesce(error_message, finished_status)",
  Duration: "duration_ms",
};

/** Without the queries by which pages keep themselves fresh. */
const executions = (sort: string) => `
  SELECT * FROM mz_internal.mz_recent_activity_log
  WHERE ${MATCHES} AND application_name <> current_setting('application_name')
    AND CASE $2 WHEN 'slow' THEN duration_ms >= 100 WHEN 'failed' THEN error_code IS NOT NULL ELSE true END
  ORDER BY ${orderBy(sort, EXECUTION_ORDERS)} execution_id DESC LIMIT ${SHOWN}`;

function Executions({ search }: { search: string }) {
  const sort = useUrlState("sort", "-Began");
  const [shown, setShown] = useUrlState("shown", "all");
  const query = useMatches<Execution>(executions(sort[0]), [search, shown], SLOW);
  const choice = (
    <Segments
      label="Statements shown"
      value={shown}
      onChange={setShown}
      options={[
        ["all", "All"],
        ["slow", "Slow"],
        ["failed", "Failed"],
      ]}
    />
  );
  return (
    <Card title="Recent statements" about="The slow and the failed, and a sample of the rest." actions={choice}>
      <Loaded query={query}>
        {(rows) => (
          <Table
            label="Recent statements"
            columns={EXECUTION_COLUMNS}
            rows={rows}
            rowKey={(it) => String(it.execution_id)}
            sort={sort}
            empty="No statement matches."
          />
        )}
      </Loaded>
    </Card>
  );
}

export function Statements() {
  const [search, setSearch] = useUrlState("search");
  const about = useSeesAll()
    ? "What has run since the server started, and what it took."
    : "What you have run since the server started. The role mz_monitor sees everyone's.";
  return (
    <Page
      title="Statements"
      about={about}
      actions={<SearchBox label="Search statements" value={search} onChange={setSearch} />}
    >
      <Totals search={search} />
      <Executions search={search} />
    </Page>
  );
}
