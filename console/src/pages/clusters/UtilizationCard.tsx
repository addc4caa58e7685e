// CPU, memory and disk over time, with each replica's outages.

import { type Cluster, type Metrics, type Sample, useMetricsHistory, useOutages } from "../../catalog/clusters";
import { sizeNamed, useSizes } from "../../catalog/sizes";
import { Chart, colorAt, Legend, type Line } from "../../ui/Chart";
import { Segments, TARGET_BAND } from "../../ui/controls";
import { moment, percent } from "../../ui/format";
import { Card, Loaded } from "../../ui/layout";
import { useUrlState } from "../../ui/memory";

const HOUR = 3600;
const RANGES = new Map([
  ["1h", HOUR],
  ["6h", 6 * HOUR],
  ["24h", 24 * HOUR],
  ["7d", 168 * HOUR],
]);
const RESOURCES = [
  ["CPU", "cpu_nano_cores"],
  ["Memory", "memory_bytes"],
  ["Disk", "disk_bytes"],
] as const;
const [OUT_OF_MEMORY, RESTART] = ["#e5484d", "#868d98"];
const OUTAGES_LISTED = 4;

export function UtilizationCard({ clusters }: { clusters: Cluster[] }) {
  const [range, setRange] = useUrlState("range", "1h");
  const seconds = RANGES.get(range) ?? HOUR;
  const { query, samples } = useMetricsHistory(seconds);
  const sizes = useSizes().data ?? [];
  const replicas = clusters
    .flatMap((cluster) => cluster.replicas.map((replica) => ({ ...replica, label: `${cluster.name}.${replica.name}` })))
    .map((replica, at) => ({ ...replica, color: colorAt(at) }));
  const marks = (useOutages(seconds).data ?? []).flatMap(({ replica_id, reason, time }) => {
    const replica = replicas.find(({ id }) => id === replica_id);
    const color = reason === "oom-killed" ? OUT_OF_MEMORY : RESTART;
    return replica ? [{ time, color, label: `${replica.label} went offline: ${reason}` }] : [];
  });
  const linesOf = (field: keyof Metrics): Line[] => {
    const points = (samples: Sample[], size: string): Line["points"] => {
      const limit = sizeNamed(size, sizes)?.[field];
      return samples.map(({ time, [field]: used }) => [time, used !== null && limit ? (100 * used) / limit : null]);
    };
    const present = replicas.map((replica) => ({
      ...replica,
      points: points(
        samples.filter((it) => it.replica_id === replica.id),
        replica.size,
      ),
    }));
    // A resize replaces the replicas, and what they used is the reason for it.
    const former = samples.filter(({ replica_id }) => !replicas.some(({ id }) => id === replica_id));
    const earlier = clusters.map(({ id, name, size }) => ({
      label: `${name}, former replicas, against ${size}`,
      color: replicas.find(({ cluster_id }) => cluster_id === id)?.color ?? RESTART,
      dashed: true,
      points: points(
        former.filter(({ cluster_id }) => cluster_id === id),
        size,
      ),
    }));
    return [...present, ...earlier.filter(({ points }) => points.length > 0)];
  };
  const ranges = (
    <Segments label="Time range" value={range} onChange={setRange} options={[...RANGES.keys()].map((it) => [it, it])} />
  );
  return (
    <Card title="Utilization" about={`Aim for peaks in the shaded band, ${TARGET_BAND.join("–")}%.`} actions={ranges}>
      <Loaded query={query}>
        {() => (
          <div className="charts">
            {RESOURCES.map(([title, field]) => {
              const lines = linesOf(field);
              return (
                <div key={title}>
                  <h3>{title}</h3>
                  <Chart
                    label={`${title} over time`}
                    lines={lines}
                    marks={marks}
                    format={percent}
                    band={TARGET_BAND}
                    height={160}
                  />
                </div>
              );
            })}
          </div>
        )}
      </Loaded>
      <Legend items={replicas} />
      {marks.length > 0 && (
        <ul className="outages" aria-label="Outages">
          {marks.slice(0, OUTAGES_LISTED).map(({ time, label, color }, at) => (
            <li key={at}>
              <span style={{ color }}>▲</span> <time>{moment(time)}</time> {label}
            </li>
          ))}
          {marks.length > OUTAGES_LISTED && <li>and {marks.length - OUTAGES_LISTED} earlier</li>}
        </ul>
      )}
    </Card>
  );
}
