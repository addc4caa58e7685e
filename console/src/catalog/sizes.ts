// The named sizes, and what the running replicas cost.

import { SLOW, useRows } from "../api/sql";
import { sum } from "../ui/format";
import type { Cluster } from "./clusters";

export interface Size {
  size: string;
  cpu_nano_cores: number;
  memory_bytes: number;
  credits_per_hour: number;
}

export const useSizes = () =>
  useRows<Size>("SELECT * FROM mz_catalog.mz_cluster_replica_sizes ORDER BY credits_per_hour", [], SLOW);

export const creditsPerHour = (clusters: Cluster[]) =>
  sum(
    clusters.flatMap(({ replicas }) => replicas),
    (replica) => replica.credits_per_hour,
  );
