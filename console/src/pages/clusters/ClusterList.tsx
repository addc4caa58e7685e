// Clusters, each with its replicas and what can be done to it.

import { useState } from "react";
import { Link } from "wouter";
import { type Cluster, isSuspended, isSystem, type Replica } from "../../catalog/clusters";
import { Meter, Status } from "../../ui/controls";
import { bytes, cores, duration, plural, sum } from "../../ui/format";
import { Message } from "../../ui/layout";
import { CHANGES } from "./changes";

const isPending = ({ name }: Replica) => name.endsWith("-pending");

function ReplicaStatus({ replica: { status, reason, objects, hydrated } }: { replica: Replica }) {
  if (status !== "online" && reason === null) return <Status status="starting" />;
  if (status === "online" && hydrated !== objects)
    return <Status status="hydrating" note={`${hydrated} of ${objects}`} />;
  return reason === "unresponsive" ? <Status status={reason} /> : <Status status={status} note={reason} />;
}

function Meters({ replica }: { replica: Replica }) {
  const busy = cores(replica.cpu_nano_cores).replace(/ cores?$/, "");
  const held = (used: number | null, limit: number | null) => `${bytes(used)} of ${bytes(limit)}`;
  return (
    <>
      <Meter label="CPU" value={replica.cpu_percent} note={`${busy} of ${cores(replica.cpu_limit)}`} />
      <Meter label="Memory" value={replica.memory_percent} note={held(replica.memory_bytes, replica.memory_limit)} />
      <Meter label="Disk" value={replica.disk_percent} note={held(replica.disk_bytes, replica.disk_limit)} />
    </>
  );
}

function Resize({ cluster }: { cluster: Cluster }) {
  if (cluster.resize_status === null) return null;
  if (cluster.resize_status === "undone") {
    return (
      <Message
        report={{ severity: "warning", message: "The last resize was undone.", detail: cluster.resize_error ?? "" }}
      />
    );
  }
  const pending = cluster.replicas.filter(isPending);
  const [done, total] = [sum(pending, (it) => it.hydrated), sum(pending, (it) => it.objects)];
  return (
    <div className="resize" role="status">
      <Status status="resizing" note={`${cluster.size} → ${cluster.resize_size}`} />
      <progress aria-label="Resize" max={total || 1} value={done} />
      <span>
        {done} of {plural(total, "object")} hydrated. The old replicas serve until the new ones catch up.
      </span>
    </div>
  );
}

function ClusterBlock({ cluster }: { cluster: Cluster }) {
  const [change, setChange] = useState<keyof typeof CHANGES>();
  const Change = change && CHANGES[change];
  return (
    <section className="cluster" aria-label={`Cluster ${cluster.name}`}>
      <header>
        <h3>
          <Link href={`/clusters/${cluster.id}`}>{cluster.name}</Link>
        </h3>
        <span className="tag">{cluster.size}</span>
        {cluster.max_size !== null && (
          <small>
            sizes itself from {cluster.min_size} to {cluster.max_size}
          </small>
        )}
        {cluster.suspend_after_ms !== null && <small>suspends after {duration(cluster.suspend_after_ms)}</small>}
        {isSuspended(cluster) && <Status status="suspended" note="a read wakes it" />}
        {cluster.replicas.length === 0 && !isSuspended(cluster) && <Status status="paused" note="no replicas" />}
        <div className="actions">
          {!isSystem(cluster.id) &&
            (Object.keys(CHANGES) as (keyof typeof CHANGES)[]).map((name) => (
              <button key={name} className="button quiet" onClick={() => setChange(name)}>
                {name}
              </button>
            ))}
        </div>
      </header>
      <Resize cluster={cluster} />
      <ul>
        {cluster.replicas.map((replica) => (
          <li key={replica.id} className="replica">
            <span>
              {replica.name}{" "}
              <small>
                {replica.zone}
                {replica.size !== cluster.size && ` · ${replica.size}`}
              </small>
            </span>
            <span>
              <ReplicaStatus replica={replica} />
            </span>
            <Meters replica={replica} />
          </li>
        ))}
      </ul>
      {Change && <Change cluster={cluster} onClose={() => setChange(undefined)} />}
    </section>
  );
}

export function ClusterList({ clusters }: { clusters: Cluster[] }) {
  return (
    <div className="card">
      {clusters.map((cluster) => (
        <ClusterBlock key={cluster.id} cluster={cluster} />
      ))}
    </div>
  );
}
