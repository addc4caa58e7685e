import { Workflow, X } from "lucide-react";
import { useEffect, useMemo, useRef, useState } from "react";
import { Link } from "wouter";
import { type CatalogObject, hasPlan, labelOf, useDependencies, useObjects } from "../../catalog/objects";
import { Filter, SearchBox, Segments, Status } from "../../ui/controls";
import { bytes, count, duration, words } from "../../ui/format";
import { Empty, Loaded, Message, Page } from "../../ui/layout";
import { useUrlState } from "../../ui/memory";
import { iconOf } from "../objects/parts";
import { arrange, type Edge, lagOrigins, lineage, NOTABLE_LAG_MS, type Shape } from "./graph";

/** More would take seconds to lay out, and could not be read. */
const MAX_NODES = 150;
const MIN_ZOOM = 0.65;

/** What has not hydrated has no lag to measure, and on a stopped cluster it never will. */
const lagOf = (object: CatalogObject) =>
  object.lag_ms ?? (hasPlan(object) && object.status === "paused" ? Infinity : null);
const lagText = ({ lag_ms }: CatalogObject) => (lag_ms === null ? "not hydrated" : duration(lag_ms));
const isLagging = (object?: CatalogObject) => object !== undefined && (lagOf(object) ?? 0) >= NOTABLE_LAG_MS;

function Summary({ object }: { object: CatalogObject }) {
  const { type, status, memory_bytes, lag_ms } = object;
  if (status !== null && status !== "running")
    return <Status status={status} note={isLagging(object) ? lagText(object) : null} />;
  if (isLagging(object)) return <>{duration(lag_ms)} behind</>;
  return (
    <>
      {words(type)}
      {memory_bytes !== null && ` · ${bytes(memory_bytes)}`}
    </>
  );
}

function Drawing({
  objects,
  edges,
  origins,
  fit,
}: {
  objects: CatalogObject[];
  edges: Edge[];
  origins: Set<string>;
  fit: boolean;
}) {
  const frame = useRef<HTMLDivElement>(null);
  const [room, setRoom] = useState({ width: Infinity, height: Infinity });
  const byId = new Map(objects.map((object) => [object.id, object]));
  const drawn = edges.filter((edge) => edge.every((id) => byId.has(id)));
  // A source's table belongs with its source.
  const groupOf = ({ id, type, cluster_id }: CatalogObject) => {
    const [source = ""] = (type === "table" && drawn.find(([, reader]) => reader === id)) || [];
    return cluster_id ?? byId.get(source)?.cluster_id ?? null;
  };
  // As text, so that new figures for the same graph do not lay it out again.
  const shape = JSON.stringify({
    nodes: objects.map((object) => [object.id, groupOf(object), labelOf(object)]),
    edges: drawn,
  } satisfies Shape);
  const { width, height, boxOf, pathOf } = useMemo(() => arrange(JSON.parse(shape) as Shape), [shape]);
  const clusters = new Map(objects.flatMap(({ cluster_id, cluster }) => (cluster_id ? [[cluster_id, cluster]] : [])));
  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => entry && setRoom(entry.contentRect));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  return (
    <div className="card graph" ref={frame} tabIndex={0}>
      <div
        style={{
          width,
          height,
          zoom: fit ? Math.max(MIN_ZOOM, Math.min(1, (room.width - 1) / width, (room.height - 1) / height)) : 1,
        }}
      >
        {[...clusters].map(([id, name]) => (
          <div key={id} className="group" style={boxOf(id)}>
            <Link href={`/clusters/${id}`}>{name}</Link>
          </div>
        ))}
        <svg width={width} height={height} aria-hidden>
          {drawn.map((edge) => (
            <path key={edge.join()} d={pathOf(edge)} className={isLagging(byId.get(edge[0])) ? "lagging" : undefined} />
          ))}
        </svg>
        {objects.map((object) => {
          const { id, type } = object;
          const Icon = iconOf(type);
          return (
            <Link
              key={id}
              href={`/objects/${id}`}
              title={object.reason ?? undefined}
              style={boxOf(id)}
              className={`node ${origins.has(id) ? "origin" : isLagging(object) ? "lagging" : ""}`}
            >
              <strong>
                <Icon size={14} /> {labelOf(object)}
              </strong>
              <small>
                <Summary object={object} />
              </small>
              {origins.has(id) && <em>Lag begins here</em>}
            </Link>
          );
        })}
      </div>
    </div>
  );
}

export function Pipeline() {
  const [query, dependencies] = [useObjects(), useDependencies()];
  const [focus, setFocus] = useUrlState("focus");
  const [cluster, setCluster] = useUrlState("cluster");
  const [search, setSearch] = useUrlState("search");
  const [zoom, setZoom] = useUrlState("zoom", "fit");
  const objects = query.data ?? [];
  const edges = (dependencies.data ?? []).map((it): Edge => [it.referenced_object_id, it.object_id]);
  const origins = lagOrigins(new Map(objects.map((it) => [it.id, lagOf(it)])), edges);
  const related = focus ? lineage(focus, edges) : undefined;
  const matches = new Set(
    objects
      .filter((it) => ["", it.cluster].includes(cluster) && labelOf(it).toLowerCase().includes(search.toLowerCase()))
      .map(({ id }) => id),
  );
  const inputs = new Set(edges.filter(([, reader]) => matches.has(reader)).map(([input]) => input));
  const shown = objects.filter(({ id }) => (matches.has(id) || inputs.has(id)) && (related?.has(id) ?? true));
  const lagging = objects
    .filter(({ id }) => origins.has(id))
    .slice(0, 3)
    .map((it) => `${labelOf(it)} (${lagText(it)})`);
  return (
    <Page title="Pipeline" about="What reads what, grouped by cluster. Data flows from left to right.">
      <div className="toolbar">
        <SearchBox label="Search objects" value={search} onChange={setSearch} />
        <Filter
          label="Cluster"
          all="All clusters"
          value={cluster}
          onChange={setCluster}
          values={objects.map((it) => it.cluster)}
        />
        {focus && (
          <button className="button" onClick={() => setFocus("")}>
            Around {objects.filter(({ id }) => id === focus).map(labelOf)[0] ?? focus} <X size={14} />
          </button>
        )}
        <span className="summary" />
        <Segments
          label="Zoom"
          value={zoom}
          onChange={setZoom}
          options={[
            ["fit", "Fit"],
            ["full", "100%"],
          ]}
        />
      </div>
      {lagging.length > 0 && (
        <Message
          report={{
            severity: "warning",
            message: `Lag begins at ${lagging.join(", ")}${origins.size > lagging.length ? " and others" : ""}.`,
          }}
        />
      )}
      <Loaded query={query}>
        {() => (
          <Loaded query={dependencies}>
            {() => {
              if (shown.length === 0) return <Empty icon={Workflow} title="There is nothing to draw." />;
              if (shown.length <= MAX_NODES)
                return <Drawing objects={shown} edges={edges} origins={origins} fit={zoom === "fit"} />;
              return (
                <Empty icon={Workflow} title={`${count(shown.length)} objects are too many to draw.`}>
                  Search, or choose a cluster.
                </Empty>
              );
            }}
          </Loaded>
        )}
      </Loaded>
    </Page>
  );
}
