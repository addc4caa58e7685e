// The forms that create and change clusters. Each only writes a statement.

import { useState } from "react";
import { useLocation } from "wouter";
import { quoteName, quoteText } from "../../api/sql";
import type { Cluster } from "../../catalog/clusters";
import { useSizes } from "../../catalog/sizes";
import { labelOf, useDependencies, useObjects } from "../../catalog/objects";
import { SqlDialog } from "../../ui/dialogs";
import { amount, bytes, cores, words } from "../../ui/format";
import { Loaded } from "../../ui/layout";
import { type Edge, withReaders } from "../pipeline/graph";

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
  const [size, setSize] = useState(cluster.min_size ?? cluster.size);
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

function Automate({ cluster, onClose }: Change) {
  const [max, setMax] = useState(cluster.max_size ?? "");
  const [after, setAfter] = useState(cluster.suspend_after_ms === null ? "" : `${cluster.suspend_after_ms / 1000}s`);
  const change = (option: string, value: string) =>
    `ALTER CLUSTER ${quoteName(cluster.name)} ${value.trim() ? `SET (${option} = ${quoteText(value.trim())})` : `RESET (${option})`}`;
  return (
    <SqlDialog
      title={`Automate ${cluster.name}`}
      sql={`${change("MAX SIZE", max)};\n${change("SUSPEND AFTER", after)}`}
      onClose={onClose}
    >
      <p>It can grow when it is full or behind, and shrink again; and it can stop while nothing needs it.</p>
      <label className="field">
        Largest size
        <input
          placeholder="such as 200cc; empty for a fixed size"
          value={max}
          onChange={(event) => setMax(event.target.value)}
        />
      </label>
      <label className="field">
        Suspend after
        <input
          placeholder="such as 10m; empty for never"
          value={after}
          onChange={(event) => setAfter(event.target.value)}
        />
      </label>
    </SqlDialog>
  );
}

function Drop({ cluster, onClose }: Change) {
  const [location, navigate] = useLocation();
  const [cascade, setCascade] = useState(false);
  const [objects, dependencies] = [useObjects().data, useDependencies()];
  const edges = (dependencies.data ?? []).map((it): Edge => [it.referenced_object_id, it.object_id]);
  const own = objects?.filter(({ cluster_id }) => cluster_id === cluster.id).map(({ id }) => id);
  const ids = withReaders(own ?? [], edges);
  const doomed = objects?.filter(({ id }) => ids.has(id)) ?? [];
  return (
    <SqlDialog
      danger
      title={`Drop ${cluster.name}`}
      sql={`DROP CLUSTER ${quoteName(cluster.name)}${cascade ? " CASCADE" : ""}`}
      onClose={onClose}
      onDone={() => location === "/" || navigate("/")}
    >
      <p>This cannot be undone.</p>
      <Loaded query={dependencies}>
        {() =>
          doomed.length > 0 && (
            <>
              <label className="check">
                <input type="checkbox" checked={cascade} onChange={(event) => setCascade(event.target.checked)} />
                Also drop what it maintains, and all that depends on that ({doomed.length}):
              </label>
              <ul className="doomed" aria-label="Objects that go with it" tabIndex={0}>
                {doomed.map((it) => (
                  <li key={it.id}>
                    {labelOf(it)} <small>{words(it.type)}</small>{" "}
                    {it.cluster !== null && it.cluster_id !== cluster.id && (
                      <span className="tag">on {it.cluster}</span>
                    )}
                  </li>
                ))}
              </ul>
            </>
          )
        }
      </Loaded>
    </SqlDialog>
  );
}

export const CHANGES = { Resize, Replicate, Automate, Drop };
