// Clusters and their replicas, now and over time.

import { useQuery } from "@tanstack/react-query";
import { LIVE, select, SLOW, useMatches, useRows } from "../api/sql";
import { Trail } from "./trail";

/** Of its size. A replica of several processes is as full as its fullest. */
export interface Utilization {
  cpu_percent: number | null;
  memory_percent: number | null;
  disk_percent: number | null;
}

/** What it uses, and its limits, are sums over its processes. */
export interface Replica extends Utilization {
  id: string;
  name: string;
  cluster_id: string;
  size: string;
  zone: string;
  status: string | null;
  reason: string | null;
  cpu_nano_cores: number | null;
  memory_bytes: number | null;
  disk_bytes: number | null;
  cpu_limit: number | null;
  memory_limit: number | null;
  disk_limit: number | null;
  credits_per_hour: number | null;
  objects: number | null;
  hydrated: number | null;
}

export interface Cluster {
  id: string;
  name: string;
  size: string;
  managed: boolean;
  replication_factor: number;
  min_size: string | null;
  max_size: string | null;
  suspend_after_ms: number | null;
  resize_status: "running" | "undone" | null;
  resize_size: string | null;
  resize_error: string | null;
  replicas: Replica[];
}

export const isSystem = (id: string) => id.startsWith("s");
export const isSuspended = (cluster: Cluster) => cluster.replication_factor > 0 && cluster.replicas.length === 0;

const CLUSTERS = `
  SELECT DISTINCT ON (c.name) c.id, c.name, c.size, c.managed, c.replication_factor, c.min_size, c.max_size,
         extract(epoch FROM c.suspend_after) * 1000 AS suspend_after_ms,
         z.status AS resize_status, z.size AS resize_size, z.error AS resize_error
  FROM mz_catalog.mz_clusters c LEFT JOIN mz_internal.mz_cluster_resizes z ON z.cluster_id = c.id
  ORDER BY c.name, z.status`;

/** The processes of a replica share their status. */
const REPLICAS = `
  SELECT r.id, r.name, r.cluster_id, r.size, r.availability_zone AS zone, s.status, s.reason,
         u.cpu_percent, u.memory_percent, u.disk_percent, m.cpu_nano_cores, m.memory_bytes, m.disk_bytes,
         z.processes * z.cpu_nano_cores::float8 AS cpu_limit, z.processes * z.memory_bytes::float8 AS memory_limit,
         z.processes * z.disk_bytes::float8 AS disk_limit, z.credits_per_hour, h.objects, h.hydrated
  FROM mz_catalog.mz_cluster_replicas r
  LEFT JOIN mz_internal.mz_cluster_replica_history z ON z.replica_id = r.id
  LEFT JOIN mz_internal.mz_cluster_replica_statuses s ON s.replica_id = r.id AND s.process_id = 0
  LEFT JOIN (SELECT replica_id, max(cpu_percent) AS cpu_percent, max(memory_percent) AS memory_percent,
                    max(disk_percent) AS disk_percent
             FROM mz_internal.mz_cluster_replica_utilization GROUP BY replica_id) u ON u.replica_id = r.id
  LEFT JOIN (SELECT replica_id, sum(cpu_nano_cores) AS cpu_nano_cores, sum(memory_bytes) AS memory_bytes,
                    sum(disk_bytes) AS disk_bytes
             FROM mz_internal.mz_cluster_replica_metrics GROUP BY replica_id) m ON m.replica_id = r.id
  LEFT JOIN (SELECT replica_id, count(*) AS objects, count(*) FILTER (WHERE hydrated) AS hydrated
             FROM mz_internal.mz_hydration_statuses GROUP BY replica_id) h ON h.replica_id = r.id
  ORDER BY r.name`;

const trail = new Trail<Sample>();

export function useClusters() {
  return useQuery({
    queryKey: [CLUSTERS],
    refetchInterval: LIVE,
    async queryFn(): Promise<Cluster[]> {
      const [clusters, replicas] = await Promise.all([select<Cluster>(CLUSTERS), select<Replica>(REPLICAS)]);
      const time = Date.now();
      trail.add(replicas.map((it) => ({ ...it, replica_id: it.id, time })));
      return clusters.map((it) => ({ ...it, replicas: replicas.filter(({ cluster_id }) => cluster_id === it.id) }));
    },
  });
}

export interface Sample extends Utilization {
  cluster_id: string;
  replica_id: string;
  name: string;
  time: number;
}

/** How many seconds one point of a chart stands for. */
export const stepOf = (seconds: number) => Math.ceil(seconds / 360);

/** The highest of each step, so that a long range hides no spike. */
const HISTORY = `
  SELECT m.cluster_id, m.replica_id, r.replica_name AS name, max(m.occurred_at) AS time,
         max(100 * m.cpu_nano_cores::float8 / r.cpu_nano_cores) AS cpu_percent,
         max(100 * m.memory_bytes::float8 / r.memory_bytes) AS memory_percent,
         max(100 * m.disk_bytes::float8 / nullif(r.disk_bytes, 0)) AS disk_percent
  FROM mz_internal.mz_cluster_replica_metrics_history m
  JOIN mz_internal.mz_cluster_replica_history r ON r.replica_id = m.replica_id
  WHERE m.occurred_at >= now() - $1::int * interval '1 second'
  GROUP BY 1, 2, 3, floor(extract(epoch FROM m.occurred_at) / $2::int) ORDER BY time`;

export function useMetricsHistory(seconds: number) {
  const query = useMatches<Sample>(HISTORY, [seconds, stepOf(seconds)], SLOW);
  return { query, samples: trail.mergedWith(query.data ?? []) };
}

export interface Decision {
  cluster_id: string;
  time: number;
  action: "grow" | "shrink" | "suspend" | "wake";
  to_size: string | null;
  evidence: string;
}

/** The newest of each cluster, so that one that decides often hides no other's. */
const DECISIONS = `
  SELECT cluster_id, occurred_at AS time, action, to_size, evidence
  FROM (SELECT *, row_number() OVER (PARTITION BY cluster_id ORDER BY occurred_at DESC) AS age
        FROM mz_internal.mz_cluster_decisions WHERE occurred_at >= now() - $1::int * interval '1 second') d
  WHERE age <= 100 ORDER BY occurred_at DESC`;

export const useDecisions = (seconds: number) => useMatches<Decision>(DECISIONS, [seconds]);

export interface Advice {
  cluster_id: string;
  object_id: string | null;
  kind: string;
  evidence: string;
  statement: string;
}

export const useAdvice = () =>
  useRows<Advice>("SELECT * FROM mz_internal.mz_cluster_advice ORDER BY kind, cluster_id, object_id", [], SLOW);
