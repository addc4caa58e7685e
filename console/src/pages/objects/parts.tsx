// How an object appears, on any page.

import { ArrowDownToLine, ArrowUpFromLine, Eye, Layers, ListTree, type LucideIcon, Table2 } from "lucide-react";
import { Link } from "wouter";
import type { CatalogObject } from "../../catalog/objects";
import { Status } from "../../ui/controls";
import { bytes, duration, lag, percent, words } from "../../ui/format";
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
  object: Pick<CatalogObject, "id" | "name" | "type"> & { schema?: string };
}) {
  const Icon = iconOf(type);
  return (
    <Link href={`/objects/${id}`} className="object-link">
      <Icon size={14} />
      {schema && schema !== "public" && <small>{schema}.</small>}
      {name}
    </Link>
  );
}

export function ObjectStatus({ object: { status, progress, error } }: { object: CatalogObject }) {
  return (
    <Status status={status} note={status === "hydrating" && progress !== null ? percent(progress * 100) : error} />
  );
}

/** Of one core. */
export const cpuPercent = ({ rate }: CatalogObject) => (rate === null ? null : rate / 1e7);

const COLUMNS: Column<CatalogObject>[] = [
  { title: "Name", value: (it) => it.name, cell: (it) => <ObjectLink object={it} /> },
  { title: "Type", value: (it) => words(it.type), width: 145 },
  {
    title: "Cluster",
    value: (it) => it.cluster,
    cell: (it) => <Link href={`/clusters/${it.cluster_id}`}>{it.cluster}</Link>,
    width: 130,
  },
  { title: "Status", value: (it) => it.error ?? it.status, cell: (it) => <ObjectStatus object={it} /> },
  figure("Memory", (it) => it.size, bytes, 100),
  figure("CPU", cpuPercent, percent, 80),
  figure("CPU time", (it) => it.cpu_ns && it.cpu_ns / 1e6, duration, 100),
  figure("Lag", (it) => it.lag_ms, lag, 90),
];

export function ObjectTable({ objects, empty }: { objects: CatalogObject[]; empty: string }) {
  const sort = useUrlState("sort", "-Memory");
  return <Table label="Objects" columns={COLUMNS} rows={objects} rowKey={({ id }) => id} sort={sort} empty={empty} />;
}
