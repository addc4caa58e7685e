// Clusters and their replicas, now and over time.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { LIVE, select, SLOW, useRows } from "../api/sql";
import { Trail } from "./trail";

export interface Metrics {
  cpu_nano_cores: number | null;
  memory_bytes: number | null;
  disk_bytes: number | null;
}

export interface Replica extends Metrics {
  id: string;
  name: string;
  cluster_id: string;
  size: string;
  zone: string;
  status: string | null;
  reason: string | null;
  cpu_percent: number | null;
  memory_percent: number | null;
  disk_percent: number | null;
  objects: number | null;
  hydrated: number | null;
}

export interface Cluster {
  id: string;
  name: string;
  size: string;
  managed: boolean;
  replication_factor: number;
  resize_status: "running" | "undone" | null;
  resize_size: string | null;
  resize_error: string | null;
  replicas: Replica[];
}

export const isSystem = (id: string) => id.startsWith("s");

const CLUSTERS = `
  SELECT DISTINCT ON (c.name) c.id, c.name, c.size, c.managed, c.replication_factor,
         z.status AS resize_status, z.size AS resize_size, z.error AS resize_error
  FROM mz_catalog.mz_clusters c LEFT JOIN mz_internal.mz_cluster_resizes z ON z.cluster_id = c.id
  ORDER BY c.name, z.status`;

/** A replica of several processes is as full as its fullest. They share their status. */
const REPLICAS = `
  SELECT r.id, r.name, r.cluster_id, r.size, r.availability_zone AS zone, s.status, s.reason,
         u.cpu_percent, u.memory_percent, u.disk_percent, m.cpu_nano_cores, m.memory_bytes, m.disk_bytes,
         h.objects, h.hydrated
  FROM mz_catalog.mz_cluster_replicas r
  LEFT JOIN mz_internal.mz_cluster_replica_statuses s ON s.replica_id = r.id AND s.process_id = 0
  LEFT JOIN (SELECT replica_id, max(cpu_percent) AS cpu_percent, max(memory_percent) AS memory_percent,
                    max(disk_percent) AS disk_percent
             FROM mz_internal.mz_cluster_replica_utilization GROUP BY replica_id) u ON u.replica_id = r.id
  LEFT JOIN (SELECT replica_id, max(cpu_nano_cores) AS cpu_nano_cores, max(memory_bytes) AS memory_bytes,
                    max(disk_bytes) AS disk_bytes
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

export interface Sample extends Metrics {
  cluster_id: string;
  replica_id: string;
  time: number;
}

const POINTS_PER_CHART = 360;

/** The highest of each step, so that a long range hides no spike. */
const HISTORY = `
  SELECT cluster_id, replica_id, max(occurred_at) AS time, max(cpu_nano_cores) AS cpu_nano_cores,
         max(memory_bytes) AS memory_bytes, max(disk_bytes) AS disk_bytes
  FROM mz_internal.mz_cluster_replica_metrics_history
  WHERE occurred_at >= now() - $1::int * interval '1 second'
  GROUP BY cluster_id, replica_id, floor(extract(epoch FROM occurred_at) / $2::int) ORDER BY time`;

export function useMetricsHistory(seconds: number) {
  const query = useQuery({
    queryKey: [HISTORY, seconds],
    queryFn: () => select<Sample>(HISTORY, [seconds, Math.ceil(seconds / POINTS_PER_CHART)]),
    refetchInterval: SLOW,
    placeholderData: keepPreviousData,
  });
  return { query, samples: trail.mergedWith(query.data ?? []) };
}

export interface Outage {
  replica_id: string;
  reason: string;
  time: number;
}

/** The times when a replica went down without being asked to. */
export const useOutages = (seconds: number) =>
  useRows<Outage>(
    `SELECT replica_id, reason, occurred_at AS time FROM mz_internal.mz_cluster_replica_status_history
     WHERE status = 'offline' AND reason IS NOT NULL AND occurred_at >= now() - $1::int * interval '1 second'
     ORDER BY occurred_at DESC LIMIT 200`,
    [seconds],
  );

export interface Advice {
  cluster_id: string;
  object_id: string | null;
  kind: string;
  evidence: string;
  statement: string;
}

export const useAdvice = () =>
  useRows<Advice>("SELECT * FROM mz_internal.mz_cluster_advice ORDER BY kind, cluster_id, object_id", [], SLOW);
