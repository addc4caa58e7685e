// The users' objects, what each costs, and how they depend on each other.

import { useQuery } from "@tanstack/react-query";
import { LIVE, quoteName, select, SqlError, useRows } from "../api/sql";
import { type Health, healthIn, healthOf, type Reported, type Surroundings } from "./health";
import { withRates } from "./rates";

export interface CatalogObject extends Health {
  id: string;
  name: string;
  schema: string;
  type: string;
  cluster_id: string | null;
  cluster: string | null;
  /** These two are of the replica where it is largest. */
  memory_bytes: number | null;
  disk_bytes: number | null;
  cpu_ns: number | null;
  /** Nanoseconds of CPU a second, lately. */
  rate: number | null;
  lag_ms: number | null;
  /** From 0 to 1, on the slowest replica that is hydrating it. */
  progress: number | null;
}

const STATUSES = `
  SELECT dataflow_id AS id, status, error, NULL::jsonb AS details FROM mz_internal.mz_dataflow_statuses
  UNION ALL SELECT id, status, error, details FROM mz_internal.mz_source_statuses
  UNION ALL SELECT id, status, error, details FROM mz_internal.mz_sink_statuses`;

/** An error can quote data, so only members of mz_monitor may read the statuses. */
const NO_STATUSES = "SELECT NULL::text AS id, NULL::text AS status, NULL::text AS error, NULL::jsonb AS details";

const objects = (statuses: string) => `
  SELECT o.id, o.name, s.name AS schema, o.type, o.cluster_id, c.name AS cluster,
         x.status, x.error, x.details, a.size - a.disk_bytes AS memory_bytes, a.disk_bytes, u.cpu_ns,
         extract(epoch FROM l.lag) * 1000 AS lag_ms, h.progress,
         c.replication_factor, coalesce(d.reason, e.reason) AS outage, d.is_down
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
  LEFT JOIN (SELECT r.cluster_id, bool_and(t.reason IS NOT NULL) AS is_down, min(t.reason) AS reason
             FROM mz_internal.mz_cluster_replica_statuses t JOIN mz_catalog.mz_cluster_replicas r ON r.id = t.replica_id
             GROUP BY r.cluster_id) d ON d.cluster_id = o.cluster_id
  LEFT JOIN (SELECT DISTINCT ON (r.cluster_id) r.cluster_id, t.reason
             FROM mz_internal.mz_cluster_replica_status_history t
             JOIN mz_catalog.mz_cluster_replicas r ON r.id = t.replica_id
             WHERE t.reason <> 'unresponsive' AND t.occurred_at > now() - interval '10 minutes'
             ORDER BY r.cluster_id, t.occurred_at DESC) e ON e.cluster_id = o.cluster_id
  WHERE o.id LIKE 'u%' AND o.type NOT IN ('secret', 'connection')
  ORDER BY o.name, o.id`;

type Listed = CatalogObject & Reported & Surroundings;

const addCpuRates = withRates<CatalogObject>((object) => object.cpu_ns);

function withoutStatuses(error: unknown) {
  if (error instanceof SqlError && error.report.code === "42501") return select<Listed>(objects(NO_STATUSES));
  throw error;
}

export function useObjects() {
  return useQuery({
    queryKey: ["objects"],
    async queryFn() {
      const listed = await select<Listed>(objects(STATUSES)).catch(withoutStatuses);
      return addCpuRates(listed.map((it) => ({ ...it, ...(hasPlan(it) ? healthIn(it, healthOf(it)) : healthOf(it)) })));
    },
    refetchInterval: LIVE,
  });
}

export const isMaintained = (object: CatalogObject) => object.cluster_id !== null && object.type !== "table";
export const hasPlan = ({ type }: CatalogObject) => type === "index" || type === "materialized-view";

/** Its name, which is enough in the usual schema. */
export const labelOf = ({ schema, name }: { schema: string; name: string }) =>
  schema === "public" ? name : `${schema}.${name}`;

/** As a statement names it: `MATERIALIZED VIEW "public"."sales"`. */
export const subject = ({ type, schema, name }: CatalogObject) =>
  `${type.replace("-", " ").toUpperCase()} ${quoteName(schema, name)}`;

export interface Dependency {
  object_id: string;
  referenced_object_id: string;
}

export const useDependencies = () =>
  useRows<Dependency>("SELECT * FROM mz_internal.mz_object_dependencies WHERE object_id LIKE 'u%' ORDER BY 1, 2");
