// How an object is doing, in words: a status, the reason for it, and the fix.

import { explainOutage } from "./outages";

export interface Health {
  status: string | null;
  reason: string | null;
  fix: string | null;
}

/** A row of a status relation. */
export interface Reported {
  status: string | null;
  error: string | null;
  /** As JSON. */
  details: string | null;
}

interface Details {
  detail?: string;
  hints?: string[];
  behind?: string;
  failed_tables?: Record<string, string>;
}

/** A source that runs while one of its tables has stopped is not well. */
export function healthOf({ status, error, details }: Reported): Health {
  const { detail, hints, behind, failed_tables = {} } = JSON.parse(details ?? "{}") as Details;
  const stopped = Object.entries(failed_tables).map(([table, why]) => `${table} has stopped: ${why}`);
  if (status === "running" && stopped.length > 0)
    return { status: "degraded", reason: stopped.join("\n"), fix: "The table's own status says what to do." };
  return { status, reason: [error, detail, behind].filter(Boolean).join("\n") || null, fix: hints?.join("\n") ?? null };
}

/** What is known of an object's cluster. */
export interface Surroundings {
  replication_factor: number | null;
  /** Why a replica of it last went offline, if that was lately. */
  outage: string | null;
  /** Whether every replica of it is offline for a reason. */
  is_down: boolean | null;
}

/** A dataflow's own status does not say why it gets nowhere. */
export function healthIn({ replication_factor, outage, is_down }: Surroundings, own: Health): Health {
  if (own.reason !== null) return own;
  if (own.status === "paused") {
    if (replication_factor) return { ...own, status: "suspended" };
    return { ...own, reason: "its cluster has no replica", fix: "Give it one with Replicate, on the cluster's page." };
  }
  if (outage === null || !(is_down || own.status === "hydrating")) return own;
  const { what, remedy } = explainOutage(outage);
  return { status: is_down ? "stalled" : own.status, reason: `its replica ${what}`, fix: remedy };
}
