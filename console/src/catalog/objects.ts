// The users' objects, what each costs, and how they depend on each other.

import { useQuery } from "@tanstack/react-query";
import { LIVE, quoteName, select, SLOW, SqlError, useRows } from "../api/sql";
import { withRates } from "./rates";
import { Trail } from "./trail";

export interface CatalogObject {
  id: string;
  name: string;
  schema: string;
  type: string;
  cluster_id: string | null;
  cluster: string | null;
  status: string | null;
  error: string | null;
  /** The largest over its replicas. */
  size: number | null;
  cpu_ns: number | null;
  /** Nanoseconds of CPU a second, lately. */
  rate: number | null;
  lag_ms: number | null;
  /** From 0 to 1, on the slowest replica that is hydrating it. */
  progress: number | null;
}

const STATUSES = `
  SELECT dataflow_id AS id, status, error FROM mz_internal.mz_dataflow_statuses
  UNION ALL SELECT id, status, error FROM mz_internal.mz_source_statuses
  UNION ALL SELECT id, status, error FROM mz_internal.mz_sink_statuses`;

/** An error can quote data, so only members of mz_monitor may read the statuses. */
const NO_STATUSES = "SELECT NULL::text AS id, NULL::text AS status, NULL::text AS error";

const objects = (statuses: string) => `
  SELECT o.id, o.name, s.name AS schema, o.type, o.cluster_id, c.name AS cluster,
         x.status, x.error, a.size, u.cpu_ns, extract(epoch FROM l.lag) * 1000 AS lag_ms, h.progress
  FROM mz_catalog.mz_objects o
  JOIN mz_catalog.mz_schemas s ON s.id = o.schema_id
  LEFT JOIN mz_catalog.mz_clusters c ON c.id = o.cluster_id
  LEFT JOIN (${statuses}) x ON x.id = o.id
  LEFT JOIN mz_catalog.mz_arrangement_sizes a ON a.object_id = o.id
  LEFT JOIN (SELECT object_id, max(cpu_ns) AS cpu_ns FROM mz_internal.mz_object_cpu GROUP BY object_id) u
         ON u.object_id = o.id
  LEFT JOIN mz_internal.mz_wallclock_global_lag l ON l.object_id = o.id
  LEFT JOIN (SELECT object_id, min(rows_read::float8 / nullif(rows_total, 0)) AS progress
             FROM mz_internal.mz_hydration_statuses WHERE NOT hydrated GROUP BY object_id) h ON h.object_id = o.id
  WHERE o.id LIKE 'u%' AND o.type NOT IN ('secret', 'connection')
  ORDER BY o.name, o.id`;

const addCpuRates = withRates<CatalogObject>((object) => object.cpu_ns);

function withoutStatuses(error: unknown) {
  if (error instanceof SqlError && error.report.code === "42501") return select<CatalogObject>(objects(NO_STATUSES));
  throw error;
}

export function useObjects() {
  return useQuery({
    queryKey: ["objects"],
    queryFn: async () => addCpuRates(await select<CatalogObject>(objects(STATUSES)).catch(withoutStatuses)),
    refetchInterval: LIVE,
  });
}

export const isMaintained = (object: CatalogObject) => object.cluster_id !== null && object.type !== "table";
export const hasPlan = ({ type }: CatalogObject) => type === "index" || type === "materialized-view";

/** As a statement names it: `MATERIALIZED VIEW "public"."sales"`. */
export const subject = ({ type, schema, name }: CatalogObject) =>
  `${type.replace("-", " ").toUpperCase()} ${quoteName(schema, name)}`;

export interface Dependency {
  object_id: string;
  referenced_object_id: string;
}

export const useDependencies = () =>
  useRows<Dependency>("SELECT * FROM mz_internal.mz_object_dependencies WHERE object_id LIKE 'u%' ORDER BY 1, 2");

export interface SizeSample {
  replica_id: string;
  object_id: string;
  /** Null once it has been dropped. */
  replica: string | null;
  time: number;
  size: number | null;
  peak_size: number | null;
  hydrated: boolean;
}

/** Seven days, in steps of five minutes; the last hour in steps of ten seconds. */
const SIZE_HISTORY = `
  SELECT h.object_id, h.replica_id, r.name AS replica, max(h.collection_timestamp) AS time, max(h.size) AS size,
         max(h.peak_size) AS peak_size, h.hydration_complete AS hydrated
  FROM mz_internal.mz_object_arrangement_size_history h LEFT JOIN mz_catalog.mz_cluster_replicas r ON r.id = h.replica_id
  WHERE h.object_id = $1 AND h.collection_timestamp >= now() - interval '7 days'
  GROUP BY 1, 2, 3, 7, floor(extract(epoch FROM h.collection_timestamp)
                             / CASE WHEN h.collection_timestamp > now() - interval '1 hour' THEN 10 ELSE 300 END)`;

const PRESENT_SIZES = `
  SELECT s.object_id, s.replica_id, r.name AS replica, now() AS time, s.size, NULL::int8 AS peak_size, h.hydrated
  FROM mz_internal.mz_object_arrangement_sizes s JOIN mz_catalog.mz_cluster_replicas r ON r.id = s.replica_id
  JOIN mz_internal.mz_hydration_statuses h ON h.replica_id = s.replica_id AND h.object_id = s.object_id
  WHERE s.object_id = $1`;

const trail = new Trail<SizeSample>();

export function useSizeHistory(id: string) {
  const history = useRows<SizeSample>(SIZE_HISTORY, [id], SLOW);
  const present = useQuery({
    queryKey: [PRESENT_SIZES, id],
    refetchInterval: LIVE,
    async queryFn() {
      const samples = await select<SizeSample>(PRESENT_SIZES, [id]);
      trail.add(samples);
      return samples;
    },
  });
  const samples = trail.mergedWith(history.data ?? []).filter(({ object_id }) => object_id === id);
  return { query: present.data ? history : present, samples };
}
