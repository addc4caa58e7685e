// An object's size over time: the hourly samples, then each recent change, then the present.

import { useRows } from "../api/sql";

export interface SizeSample {
  replica_id: string;
  replica: string | null;
  dropped_at: number | null;
  time: number;
  /** In memory and on disk together. */
  size: number | null;
  /** Only the hourly samples lack the one, and only they have the other. */
  disk_bytes: number | null;
  peak_size: number | null;
  hydrated: boolean;
}

/** The last of each step, which is longer for older samples, with the step's peak. */
const SIZES = `
  WITH samples AS (
    SELECT replica_id, collection_timestamp AS time, size, NULL::int8 AS disk_bytes, peak_size, hydration_complete AS hydrated
    FROM mz_internal.mz_object_arrangement_size_history
    WHERE object_id = $1 AND collection_timestamp >= now() - interval '7 days'
    UNION ALL
    SELECT replica_id, occurred_at, size, disk_bytes, NULL, hydration_complete
    FROM mz_internal.mz_recent_object_arrangement_sizes WHERE object_id = $1
    UNION ALL
    SELECT s.replica_id, now(), s.size, s.disk_bytes, NULL, h.hydrated
    FROM mz_internal.mz_object_arrangement_sizes s
    JOIN mz_internal.mz_hydration_statuses h ON h.replica_id = s.replica_id AND h.object_id = s.object_id
    WHERE s.object_id = $1),
  stepped AS (
    SELECT *, floor(extract(epoch FROM time) / CASE WHEN time > now() - interval '5 minutes' THEN 1
                                                    WHEN time > now() - interval '2 hours' THEN 20 ELSE 600 END) AS step
    FROM samples)
  SELECT DISTINCT ON (s.replica_id, s.step, s.hydrated) s.replica_id, r.replica_name AS replica, r.dropped_at, s.time,
         s.size, s.disk_bytes, max(s.peak_size) OVER (PARTITION BY s.replica_id, s.step) AS peak_size, s.hydrated
  FROM stepped s LEFT JOIN mz_internal.mz_cluster_replica_history r ON r.replica_id = s.replica_id
  ORDER BY s.replica_id, s.step, s.hydrated, s.time DESC`;

export const useSizeHistory = (id: string) => useRows<SizeSample>(SIZES, [id]);
