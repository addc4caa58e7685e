// Long jobs, and the collectors that run on a schedule.

import { LIVE, orderBy, SLOW, useMatches, useRows } from "../api/sql";
import { Filter, SearchBox, Status } from "../ui/controls";
import { count, duration, relative, words } from "../ui/format";
import { Card, Loaded, Page } from "../ui/layout";
import { useUrlState } from "../ui/memory";
import { type Column, figure, Table, when } from "../ui/Table";

interface Run {
  run_datetime: number;
  job_name: string;
  subject: string | null;
  duration_ms: number;
  status: string;
  message: string | null;
}

const NEWEST = "-Started";

/** One index descent for each server, however long the history. */
const NEWEST_RUNS = `(
  SELECT j.* FROM mz_internal.mz_servers s
  CROSS JOIN LATERAL (SELECT * FROM mz_internal.mz_job_history h WHERE h.server_id = s.id AND $1 IN ('', h.job_name)
                      ORDER BY h.run_datetime DESC, h.instance_id DESC LIMIT 200) j)`;

const RUN_ORDERS = {
  Started: "run_datetime",
  Job: "job_name",
  Of: "subject",
  Status: "status",
  Message: "message",
  Duration: "duration_ms",
};

/** A search, and any other order, go over the whole history. */
const runsQuery = (search: string, sort: string) => `
  SELECT * FROM (
    SELECT j.*, coalesce(nullif(s.name, 'public') || '.' || o.name, o.name, c.name, j.object_id) AS subject
    FROM ${search === "" && sort === NEWEST ? NEWEST_RUNS : "mz_internal.mz_job_history"} j
    LEFT JOIN mz_catalog.mz_objects o ON o.id = j.object_id
    LEFT JOIN mz_catalog.mz_schemas s ON s.id = o.schema_id
    LEFT JOIN mz_catalog.mz_clusters c ON c.id = j.object_id) runs
  WHERE $1 IN ('', job_name) AND strpos(lower(concat_ws(' ', subject, status, message)), lower($2)) > 0
  ORDER BY ${orderBy(sort, RUN_ORDERS)} instance_id DESC LIMIT 200`;

const RUN_COLUMNS: Column<Run>[] = [
  when("Started", (it) => it.run_datetime),
  { title: "Job", value: (it) => words(it.job_name), width: 110 },
  { title: "Of", value: (it) => it.subject, width: "fit" },
  { title: "Status", value: (it) => it.status, cell: (it) => <Status status={it.status} />, width: 120 },
  { title: "Message", value: (it) => it.message, expands: true },
  figure("Duration", (it) => it.duration_ms, duration),
];

interface Job {
  job_name: string;
  runs: number;
  failures: number;
  average_ms: number;
  longest_ms: number;
}

const JOBS = `
  SELECT job_name, count(*) AS runs, count(*) FILTER (WHERE status = 'failed') AS failures,
         avg(duration_ms) AS average_ms, max(duration_ms) AS longest_ms
  FROM mz_internal.mz_job_history GROUP BY job_name ORDER BY job_name`;

const JOB_COLUMNS: Column<Job>[] = [
  { title: "Job", value: (it) => words(it.job_name) },
  figure("Runs", (it) => it.runs, count),
  figure("Failures", (it) => it.failures, count),
  figure("Average", (it) => it.average_ms, duration),
  figure("Longest", (it) => it.longest_ms, duration),
];

interface Collector {
  name: string;
  cadence_ms: number | null;
  last_run: number | null;
  next_run: number | null;
  status: string | null;
  error: string | null;
  duration_ms: number | null;
  rows_written: number | null;
}

const COLLECTORS = `
  SELECT c.name, extract(epoch FROM c.cadence) * 1000 AS cadence_ms, c.next_run,
         l.collection_time AS last_run, l.status, l.error, l.duration_ms, l.rows_written
  FROM mz_internal.mz_collectors c CROSS JOIN mz_internal.mz_servers s
  LEFT JOIN LATERAL (SELECT * FROM mz_internal.mz_collection_log l WHERE l.server_id = s.id AND l.collector_name = c.name
                     ORDER BY l.collection_time DESC LIMIT 1) l ON true
  ORDER BY c.name`;

const COLLECTOR_COLUMNS: Column<Collector>[] = [
  { title: "Collector", value: (it) => words(it.name) },
  {
    title: "Status",
    value: (it) => it.error ?? it.status,
    cell: (it) => <Status status={it.status} note={it.error} />,
  },
  figure("Every", (it) => it.cadence_ms || null, duration),
  figure("Last run", (it) => it.last_run, relative),
  figure(
    "Next run",
    (it) => it.next_run,
    (time) => (time === null ? "off" : relative(Math.max(time, Date.now()))),
  ),
  figure("Rows", (it) => it.rows_written, count),
  figure("Duration", (it) => it.duration_ms, duration),
];

export function Jobs() {
  const [job, setJob] = useUrlState("job");
  const [search, setSearch] = useUrlState("search");
  const [sort, jobSort, collectorSort] = [useUrlState("sort", NEWEST), useUrlState("jobs"), useUrlState("collectors")];
  const [runs, jobs, collectors] = [
    useMatches<Run>(runsQuery(search, sort[0]), [job, search], search ? SLOW : LIVE),
    useRows<Job>(JOBS, [], SLOW),
    useRows<Collector>(COLLECTORS),
  ];
  const filters = (
    <>
      <SearchBox label="Search runs" value={search} onChange={setSearch} />
      <Filter
        label="Job"
        all="All jobs"
        value={job}
        onChange={setJob}
        values={jobs.data?.map((it) => it.job_name) ?? []}
        show={words}
      />
    </>
  );
  return (
    <Page
      title="Job History"
      about="Hydrations, resizes and other long jobs, and the collectors that keep the history."
    >
      <Card title="Jobs">
        <Loaded query={jobs}>
          {(rows) => (
            <Table label="Jobs" columns={JOB_COLUMNS} rows={rows} sort={jobSort} empty="No job has ended yet." />
          )}
        </Loaded>
      </Card>
      <Card title="Runs" about="The first 200 that match, in this order." actions={filters}>
        <Loaded query={runs}>
          {(rows) => (
            <Table label="Runs" columns={RUN_COLUMNS} rows={rows} sort={sort} empty="There are no runs to show." />
          )}
        </Loaded>
      </Card>
      <Card title="Collectors">
        <Loaded query={collectors}>
          {(rows) => (
            <Table
              label="Collectors"
              columns={COLLECTOR_COLUMNS}
              rows={rows}
              sort={collectorSort}
              empty="There are no collectors."
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
