// Long jobs, and the collectors that run on a schedule.

import { SLOW, useRows } from "../api/sql";
import { Filter, Status } from "../ui/controls";
import { count, duration, moment, relative, words } from "../ui/format";
import { Card, Loaded, Page } from "../ui/layout";
import { useUrlState } from "../ui/memory";
import { type Column, figure, Table } from "../ui/Table";

interface Run {
  run_datetime: number;
  job_name: string;
  subject: string | null;
  duration_ms: number;
  status: string;
  message: string | null;
}

/** One index descent for each server, however long the history. */
const RUNS = `
  SELECT j.*, coalesce(o.name, c.name, j.object_id) AS subject
  FROM mz_internal.mz_servers s
  CROSS JOIN LATERAL (SELECT * FROM mz_internal.mz_job_history h WHERE h.server_id = s.id AND $1 IN ('', h.job_name)
                      ORDER BY h.run_datetime DESC, h.instance_id DESC LIMIT 200) j
  LEFT JOIN mz_catalog.mz_objects o ON o.id = j.object_id
  LEFT JOIN mz_catalog.mz_clusters c ON c.id = j.object_id
  ORDER BY j.run_datetime DESC, j.instance_id DESC LIMIT 200`;

const RUN_COLUMNS: Column<Run>[] = [
  { title: "Started", value: (it) => moment(it.run_datetime), width: 150 },
  { title: "Job", value: (it) => words(it.job_name), width: 130 },
  { title: "Of", value: (it) => it.subject, width: 200 },
  { title: "Status", value: (it) => it.status, cell: (it) => <Status status={it.status} />, width: 120 },
  { title: "Message", value: (it) => it.message },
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
  const [runs, jobs, collectors] = [
    useRows<Run>(RUNS, [job]),
    useRows<Job>(JOBS, [], SLOW),
    useRows<Collector>(COLLECTORS),
  ];
  const filter = (
    <Filter
      label="Job"
      all="All jobs"
      value={job}
      onChange={setJob}
      values={jobs.data?.map((it) => it.job_name) ?? []}
      show={words}
    />
  );
  return (
    <Page
      title="Job History"
      about="Hydrations, resizes and other long jobs, and the collectors that keep the history."
    >
      <Card title="Jobs">
        <Loaded query={jobs}>
          {(rows) => <Table label="Jobs" columns={JOB_COLUMNS} rows={rows} empty="No job has ended yet." />}
        </Loaded>
      </Card>
      <Card title="Newest runs" actions={filter}>
        <Loaded query={runs}>
          {(rows) => <Table label="Newest runs" columns={RUN_COLUMNS} rows={rows} empty="There are no runs to show." />}
        </Loaded>
      </Card>
      <Card title="Collectors">
        <Loaded query={collectors}>
          {(rows) => (
            <Table label="Collectors" columns={COLLECTOR_COLUMNS} rows={rows} empty="There are no collectors." />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}
