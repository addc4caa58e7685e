// How an object has grown, on each replica.

import { type SizeSample, useSizeHistory } from "../../catalog/growth";
import { groupBy } from "../../groups";
import { Chart, colorAt, Legend, type Line } from "../../ui/Chart";
import { bytes } from "../../ui/format";
import { Card, Empty, Loaded } from "../../ui/layout";
import { withGaps } from "../../ui/points";

const HYDRATING = { label: "Hydrating", color: "#4c8df6" };
const DISK_COLOR = "#8896ab";

/** A replica's last size held until it was dropped. */
function untilDropped(samples: SizeSample[]) {
  return [...groupBy(samples, (it) => it.replica_id).values()].flatMap((own) => {
    const last = own.at(-1);
    return last?.dropped_at ? [...own, { ...last, time: last.dropped_at, peak_size: null, hydrated: true }] : own;
  });
}

/** The former replicas of one name share their lines. */
function linesOf(label: string, samples: SizeSample[], color: string): Line[] {
  const points = (field: "size" | "peak_size" | "disk_bytes") =>
    withGaps(
      samples.filter((it) => field === "size" || it[field] !== null),
      (it) => it[field],
      (earlier, later) => earlier.replica_id === later.replica_id,
    );
  const lines = [
    { label, color, stepped: true, points: points("size") },
    { label: `${label} peak`, color, dashed: true, points: points("peak_size") },
  ];
  const spilled = { label: `${label} on disk`, color: DISK_COLOR, stepped: true, points: points("disk_bytes") };
  return samples.some((it) => it.disk_bytes) ? [...lines, spilled] : lines;
}

function Growth({ samples }: { samples: SizeSample[] }) {
  const labelOf = ({ replica, replica_id, dropped_at }: SizeSample) =>
    replica === null || dropped_at !== null ? `former ${replica ?? replica_id}` : replica;
  const inOrder = (all: SizeSample[]) => all.toSorted((a, b) => a.time - b.time);
  const groups = groupBy(inOrder(untilDropped(inOrder(samples))), labelOf);
  const lines = [...groups].flatMap(([label, own], at) => linesOf(label, own, colorAt(at)));
  const marks = samples
    .filter((it) => !it.hydrated && it.size !== 0)
    .map((it) => ({ ...HYDRATING, time: it.time, label: `${labelOf(it)} was hydrating` }));
  const legend = lines.filter(({ dashed }) => !dashed);
  return (
    <>
      <Chart label="Size over time" lines={lines} marks={marks} format={bytes} height={200} />
      <Legend items={marks.length > 0 ? [...legend, HYDRATING] : legend} />
    </>
  );
}

export function SizeCard({ id }: { id: string }) {
  return (
    <Card title="Size" about="In memory and on disk, for seven days. A dashed line is the peak between two samples.">
      <Loaded query={useSizeHistory(id)}>
        {(samples) => (samples.length > 0 ? <Growth samples={samples} /> : <Empty title="It holds nothing." />)}
      </Loaded>
    </Card>
  );
}
