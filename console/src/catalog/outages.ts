// The times when a replica went down without being asked to, and what to do about them.

import { useMatches } from "../api/sql";
import { groupBy } from "../groups";
import { stepOf } from "./clusters";

export interface Outage {
  cluster_id: string;
  replica_id: string;
  replica: string;
  reason: string;
  times: number;
  first: number;
  last: number;
  /** When it was online again after the last time. */
  back: number | null;
  dropped_at: number | null;
}

/** Those of one step of a chart are one row, so that a crash loop crowds out nothing. */
const OUTAGES = `
  SELECT r.cluster_id, r.replica_id, r.replica_name AS replica, r.dropped_at, h.reason, count(*) AS times,
         min(h.occurred_at) AS first, max(h.occurred_at) AS last,
         CASE WHEN max(h.back) >= max(h.occurred_at) THEN max(h.back) END AS back
  FROM (SELECT *, CASE 'online' WHEN lead(status) OVER w THEN lead(occurred_at) OVER w
                                WHEN lead(status, 2) OVER w THEN lead(occurred_at, 2) OVER w END AS back
        FROM mz_internal.mz_cluster_replica_status_history
        WHERE process_id = 0 AND occurred_at >= now() - $1::int * interval '1 second'
        WINDOW w AS (PARTITION BY replica_id ORDER BY occurred_at, status)) h
  JOIN mz_internal.mz_cluster_replica_history r ON r.replica_id = h.replica_id
  WHERE h.reason IS NOT NULL
  GROUP BY 1, 2, 3, 4, 5, floor(extract(epoch FROM h.occurred_at) / $2::int) ORDER BY first`;

export const useOutages = (seconds: number) => useMatches<Outage>(OUTAGES, [seconds, stepOf(seconds)]);

const SAME_EPISODE_MS = 10 * 60_000;

/** Joins a replica's outages that have one reason and are close together. Takes the oldest first; gives it last. */
export function episodes(outages: Outage[]) {
  const join = (own: Outage[]) =>
    own.reduce<Outage[]>((joined, next) => {
      const open = joined.at(-1);
      if (!open || next.first - open.last > SAME_EPISODE_MS) return [...joined, next];
      return joined.with(-1, { ...next, first: open.first, times: open.times + next.times });
    }, []);
  const groups = groupBy(outages, ({ replica_id, reason }) => `${replica_id} ${reason}`);
  return [...groups.values()].flatMap(join).sort((a, b) => b.last - a.last);
}

export const OUT_OF_MEMORY = "oom-killed";
const SEE_LOG = "The server's log says why.";

const REASONS: Record<string, [what: string, remedy: string]> = {
  [OUT_OF_MEMORY]: ["ran out of memory", "Resize the cluster, give it a MAX SIZE, or drop what fills it."],
  crashed: ["crashed", SEE_LOG],
  "failed-to-start": ["could not start", SEE_LOG],
  "fell-behind": ["fell too far behind", "Give the cluster more cores, or move objects off it."],
  unresponsive: ["stopped answering", "Look at its host. If its process is ended, the server starts another."],
  disconnected: ["was cut off", "Look at the network between it and the server."],
  evicted: ["was evicted", "Look at its pod's events."],
  unschedulable: ["found no node", "Add a node in its zone, or choose a smaller size."],
};

export function explainOutage(reason: string) {
  const [what, remedy] = REASONS[reason] ?? [`went offline (${reason})`, SEE_LOG];
  return { what, remedy };
}
