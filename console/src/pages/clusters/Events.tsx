// What has happened to clusters: their replicas' outages, and what they have decided by themselves.

import { type Cluster, type Decision, useDecisions } from "../../catalog/clusters";
import { episodes, explainOutage, OUT_OF_MEMORY, type Outage, useOutages } from "../../catalog/outages";
import type { Mark } from "../../ui/Chart";
import { moment } from "../../ui/format";

const [KILLED, RESTARTED, DECIDED] = ["#e5484d", "#868d98", "#8b7cf6"];
const DEEDS = { grow: "grew to", shrink: "shrank to", suspend: "was suspended", wake: "woke at" };

interface Event extends Mark {
  /** Said in the list, and not on the chart. */
  more: string;
}

function ending({ replica_id, back, dropped_at }: Outage, { replicas }: Cluster) {
  const isUp = replicas.some(({ id, status }) => id === replica_id && status === "online");
  const dropped = dropped_at === null ? [] : [`It was replaced or dropped at ${moment(dropped_at)}.`];
  if (back !== null) return [`It came back at ${moment(back)}.`, ...dropped].join(" ");
  return dropped[0] ?? (isUp ? "It is back." : "It has not come back.");
}

function ofOutage(outage: Outage, cluster: Cluster, decided: Decision[]): Event {
  const { replica, reason, times, first, last } = outage;
  const { what, remedy } = explainOutage(reason);
  const hasGrown = decided.some((it) => it.cluster_id === cluster.id && it.action === "grow" && it.time >= first);
  return {
    time: last,
    color: reason === OUT_OF_MEMORY ? KILLED : RESTARTED,
    label: `${cluster.name}.${replica} ${what}${times > 1 ? ` ${times} times since ${moment(first)}` : ""}`,
    more: `${ending(outage, cluster)} ${reason === OUT_OF_MEMORY && hasGrown ? "The cluster has grown since." : remedy}`,
  };
}

function ofDecision({ time, action, to_size, evidence }: Decision, { name }: Cluster): Event {
  const more = `${evidence.charAt(0).toUpperCase()}${evidence.slice(1)}.`;
  return { time, color: DECIDED, label: `${name} ${DEEDS[action]} ${to_size ?? ""}`.trim(), more };
}

export function useEvents(clusters: Cluster[], seconds: number) {
  const [outages, decided] = [useOutages(seconds).data ?? [], useDecisions(seconds).data ?? []];
  const ours = <Row extends { cluster_id: string }>(rows: Row[], describe: (row: Row, cluster: Cluster) => Event) =>
    rows.flatMap((row) => clusters.filter(({ id }) => id === row.cluster_id).map((it) => describe(row, it)));
  const decisions = ours(decided, ofDecision);
  const described = (rows: Outage[]) => ours(rows, (row, cluster) => ofOutage(row, cluster, decided));
  return { marks: [...described(outages), ...decisions], outages: described(episodes(outages)), decisions };
}

export function EventList({ label, events }: { label: string; events: Event[] }) {
  if (events.length === 0) return null;
  return (
    <ul className="events" aria-label={label} tabIndex={0}>
      {events.map(({ time, label, color, more }, at) => (
        <li key={at}>
          <span style={{ color }}>▲</span> <time>{moment(time)}</time> {label}. <small>{more}</small>
        </li>
      ))}
    </ul>
  );
}
