// The forms that create and change clusters. Each only writes a statement.

import { useState } from "react";
import { useLocation } from "wouter";
import { quoteName, quoteText } from "../../api/sql";
import type { Cluster } from "../../catalog/clusters";
import { useSizes } from "../../catalog/sizes";
import { isMaintained, useObjects } from "../../catalog/objects";
import { SqlDialog } from "../../ui/dialogs";
import { amount, bytes, cores } from "../../ui/format";

const MAX_REPLICAS = 16;

interface Field<Value> {
  value: Value;
  onChange: (value: Value) => void;
}

function SizeField({ value, onChange }: Field<string>) {
  const sizes = useSizes().data ?? [];
  return (
    <fieldset className="sizes">
      <legend>Size</legend>
      {sizes.map(({ size, cpu_nano_cores, memory_bytes, credits_per_hour }) => (
        <label key={size}>
          <input type="radio" name="size" checked={size === value} onChange={() => onChange(size)} />
          <b>{size}</b>
          <span>{cores(cpu_nano_cores)}</span>
          <span>{bytes(memory_bytes)}</span>
          <span>{amount(credits_per_hour)} credits/h</span>
        </label>
      ))}
      <input
        aria-label="Custom size"
        placeholder="or a custom size: scale=1,workers=2,mem=256MiB"
        value={sizes.some(({ size }) => size === value) ? "" : value}
        onChange={(event) => onChange(event.target.value)}
      />
    </fieldset>
  );
}

function FactorField({ value, onChange }: Field<string>) {
  return (
    <label className="field">
      Replicas
      <input
        type="number"
        required
        min={0}
        max={MAX_REPLICAS}
        value={value}
        onChange={(event) => onChange(event.target.value)}
      />
    </label>
  );
}

export function CreateCluster({ onClose }: { onClose: () => void }) {
  const [name, setName] = useState("");
  const [size, setSize] = useState("25cc");
  const [factor, setFactor] = useState("1");
  const sql = `CREATE CLUSTER ${quoteName(name)} (SIZE = ${quoteText(size)}, REPLICATION FACTOR = ${Number(factor)})`;
  return (
    <SqlDialog title="New cluster" sql={sql} onClose={onClose}>
      <label className="field">
        Name
        <input required value={name} onChange={(event) => setName(event.target.value)} />
      </label>
      <SizeField value={size} onChange={setSize} />
      <FactorField value={factor} onChange={setFactor} />
    </SqlDialog>
  );
}

interface Change {
  cluster: Cluster;
  onClose: () => void;
}

function Resize({ cluster, onClose }: Change) {
  const [size, setSize] = useState(cluster.size);
  return (
    <SqlDialog
      title={`Resize ${cluster.name}`}
      sql={`ALTER CLUSTER ${quoteName(cluster.name)} SET (SIZE = ${quoteText(size)})`}
      onClose={onClose}
    >
      <p>New replicas start beside the old ones, and take over once they have caught up.</p>
      <SizeField value={size} onChange={setSize} />
    </SqlDialog>
  );
}

function Replicate({ cluster, onClose }: Change) {
  const [factor, setFactor] = useState(String(cluster.replication_factor));
  return (
    <SqlDialog
      title={`Replicate ${cluster.name}`}
      sql={`ALTER CLUSTER ${quoteName(cluster.name)} SET (REPLICATION FACTOR = ${Number(factor)})`}
      onClose={onClose}
    >
      <p>Each replica does all of the work. With two, the cluster survives the loss of one; with none, it is paused.</p>
      <FactorField value={factor} onChange={setFactor} />
    </SqlDialog>
  );
}

function Drop({ cluster, onClose }: Change) {
  const [location, navigate] = useLocation();
  const [cascade, setCascade] = useState(false);
  const held = useObjects().data?.filter((it) => isMaintained(it) && it.cluster_id === cluster.id) ?? [];
  return (
    <SqlDialog
      danger
      title={`Drop ${cluster.name}`}
      sql={`DROP CLUSTER ${quoteName(cluster.name)}${cascade ? " CASCADE" : ""}`}
      onClose={onClose}
      onDone={() => location === "/" || navigate("/")}
    >
      <p>This cannot be undone.</p>
      {held.length > 0 && (
        <label className="check">
          <input type="checkbox" checked={cascade} onChange={(event) => setCascade(event.target.checked)} />
          Also drop what it maintains ({held.length}), and all that depends on that
        </label>
      )}
    </SqlDialog>
  );
}

export const CHANGES = { Resize, Replicate, Drop };
