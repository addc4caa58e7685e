// What a size allows and costs.

import { SLOW, useRows } from "../api/sql";
import { sum } from "../ui/format";
import { type Cluster, isSystem } from "./clusters";

export interface Size {
  size: string;
  cpu_nano_cores: number;
  memory_bytes: number;
  disk_bytes: number;
  credits_per_hour: number;
}

export const useSizes = () =>
  useRows<Size>("SELECT * FROM mz_catalog.mz_cluster_replica_sizes ORDER BY credits_per_hour", [], SLOW);

/** The catalog lists only named sizes. A custom one has what it states, and otherwise the smallest for each worker. */
export function sizeNamed(size: string, sizes: Size[]): Size | undefined {
  const [named, smallest] = [sizes.find((it) => it.size === size), sizes[0]];
  if (named || !smallest) return named;
  const stated = (name: string) => {
    const [, number, unit = ""] = new RegExp(`${name}=(\\d+)\\s*([KMGT])?`, "i").exec(size) ?? [];
    return number === undefined ? undefined : Number(number) * 1024 ** " KMGT".indexOf(unit.toUpperCase());
  };
  const workers = stated("workers") ?? 1;
  return {
    size,
    cpu_nano_cores: workers * smallest.cpu_nano_cores,
    memory_bytes: stated("mem") ?? workers * smallest.memory_bytes,
    disk_bytes: stated("disk") ?? workers * smallest.disk_bytes,
    credits_per_hour: workers * smallest.credits_per_hour,
  };
}

export function creditsPerHour(clusters: Cluster[], sizes: Size[]) {
  const billed = clusters.filter(({ id }) => !isSystem(id)).flatMap(({ replicas }) => replicas);
  return sum(billed, ({ size }) => sizeNamed(size, sizes)?.credits_per_hour);
}
