// CPU, memory and disk over time, with the clusters' outages and decisions.

import { type Cluster, type Sample, stepOf, useMetricsHistory, type Utilization } from "../../catalog/clusters";
import { groupBy } from "../../groups";
import { Chart, colorAt, Legend, type Line } from "../../ui/Chart";
import { Segments, TARGET_BAND } from "../../ui/controls";
import { percent } from "../../ui/format";
import { Card, Loaded } from "../../ui/layout";
import { useUrlState } from "../../ui/memory";
import { withGaps } from "../../ui/points";
import { EventList, useEvents } from "./Events";

const HOUR = 3600;
const RANGES = new Map([
  ["1h", HOUR],
  ["6h", 6 * HOUR],
  ["24h", 24 * HOUR],
  ["7d", 168 * HOUR],
]);
const RESOURCES = [
  ["CPU", "cpu_percent"],
  ["Memory", "memory_percent"],
  ["Disk", "disk_percent"],
] as const;
/** How far apart the server's samples are. */
const SAMPLE_SECONDS = 300;
const FORMER = "#868d98";

export function UtilizationCard({ clusters }: { clusters: Cluster[] }) {
  const [range, setRange] = useUrlState("range", "1h");
  const seconds = RANGES.get(range) ?? HOUR;
  const { query, samples } = useMetricsHistory(seconds);
  const { marks, outages, decisions } = useEvents(clusters, seconds);
  const replicas = clusters
    .flatMap((cluster) => cluster.replicas.map((replica) => ({ ...replica, label: `${cluster.name}.${replica.name}` })))
    .map((replica, at) => ({ ...replica, color: colorAt(at) }));
  // Where samples are missing, the replica or the server was not running.
  const join = (earlier: Sample, later: Sample) =>
    earlier.replica_id === later.replica_id &&
    later.time - earlier.time <= 2000 * Math.max(SAMPLE_SECONDS, stepOf(seconds));
  const linesOf = (field: keyof Utilization): Line[] => {
    const points = (own: Sample[]) => withGaps(own, (sample) => sample[field], join);
    const present = replicas.map((it) => ({
      ...it,
      points: points(samples.filter(({ replica_id }) => replica_id === it.id)),
    }));
    // A resize replaces the replicas, and what they used is the reason for it.
    const former = samples.filter(({ replica_id }) => !replicas.some(({ id }) => id === replica_id));
    const earlier = clusters.flatMap(({ id, name }) => {
      const byName = groupBy(
        former.filter(({ cluster_id }) => cluster_id === id),
        (sample) => sample.name,
      );
      const color = replicas.find(({ cluster_id }) => cluster_id === id)?.color ?? FORMER;
      return [...byName].map(([replica, own]) => ({
        label: `former ${name}.${replica}`,
        color,
        dashed: true,
        points: points(own),
      }));
    });
    return [...present, ...earlier];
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
      <EventList label="Outages" events={outages} />
      <EventList label="Decisions" events={decisions} />
    </Card>
  );
}
