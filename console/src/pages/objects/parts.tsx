// How an object appears, on any page.

import { ArrowDownToLine, ArrowUpFromLine, Eye, Layers, ListTree, type LucideIcon, Table2 } from "lucide-react";
import { Link } from "wouter";
import type { Health } from "../../catalog/health";
import { type CatalogObject, labelOf } from "../../catalog/objects";
import { Status } from "../../ui/controls";
import { bytes, duration, lag, percent, words } from "../../ui/format";
import { Message } from "../../ui/layout";
import { useUrlState } from "../../ui/memory";
import { type Column, figure, Table } from "../../ui/Table";

const ICONS: Record<string, LucideIcon> = {
  view: Eye,
  "materialized-view": Layers,
  index: ListTree,
  source: ArrowDownToLine,
  sink: ArrowUpFromLine,
};

export const iconOf = (type: string) => ICONS[type] ?? Table2;

export function ObjectLink({
  object: { id, name, schema, type },
}: {
  object: Pick<CatalogObject, "id" | "name" | "schema" | "type">;
}) {
  const Icon = iconOf(type);
  return (
    <Link href={`/objects/${id}`} className="object-link">
      <Icon size={14} />
      {schema !== "public" && <small>{schema}.</small>}
      {name}
    </Link>
  );
}

export function ObjectStatus({ object: { status, progress, reason } }: { object: CatalogObject }) {
  return (
    <Status
      status={status}
      note={reason ?? (status === "hydrating" && progress !== null ? percent(progress * 100) : null)}
    />
  );
}

/** Why something is not simply running, and what to do. Nothing if it is. */
export function Trouble({ name, health: { status, reason, fix } }: { name: string; health: Health }) {
  if (reason === null) return null;
  const severity = status === "error" || status === "failed" || status === "stalled" ? "error" : "warning";
  const message = `${name} ${status === "error" ? "has an error" : `is ${status}`}`;
  return <Message report={{ severity, message, detail: reason, hint: fix ?? undefined }} />;
}

/** Of one core. */
export const cpuPercent = ({ rate }: CatalogObject) => (rate === null ? null : rate / 1e7);

const COLUMNS: Column<CatalogObject>[] = [
  { title: "Name", value: labelOf, cell: (it) => <ObjectLink object={it} />, width: "fit" },
  { title: "Type", value: (it) => words(it.type), width: 130 },
  {
    title: "Cluster",
    value: (it) => it.cluster,
    cell: (it) => <Link href={`/clusters/${it.cluster_id}`}>{it.cluster}</Link>,
    width: "fit",
  },
  { title: "Status", value: (it) => it.reason ?? it.status, cell: (it) => <ObjectStatus object={it} /> },
  figure("Lag", (it) => it.lag_ms, lag, 80),
  figure("Memory", (it) => it.memory_bytes, bytes, 85),
  figure("Disk", (it) => it.disk_bytes, bytes, 80),
  figure("CPU", cpuPercent, percent, 60),
  figure("CPU time", (it) => it.cpu_ns && it.cpu_ns / 1e6, duration, 85),
];

export function ObjectTable({ objects, empty }: { objects: CatalogObject[]; empty: string }) {
  const sort = useUrlState("sort", "-Memory");
  const columns = COLUMNS.filter(({ title }) => title !== "Disk" || objects.some((it) => it.disk_bytes));
  return <Table label="Objects" columns={columns} rows={objects} rowKey={({ id }) => id} sort={sort} empty={empty} />;
}
