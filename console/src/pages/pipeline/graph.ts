// Questions about the dependency graph, and its layout.

import { Graph, layout } from "@dagrejs/dagre";
import { groupBy } from "../../groups";

export type Edge = [input: string, reader: string];

const NODE = { width: 190, height: 52 };
/** What a node needs for its icon and its padding, and for each character of its name. */
const [NODE_PADDING, CHARACTER_WIDTH] = [50, 7.4];

/** Less lag than this is how things normally are. */
export const NOTABLE_LAG_MS = 2000;

/** All that `id` reads and all that reads it, at any distance, and itself. */
export function lineage(id: string, edges: Edge[]) {
  const reversed = edges.map(([input, reader]): Edge => [reader, input]);
  return new Set([...withReaders([id], edges), ...withReaders([id], reversed)]);
}

/** `id`s, and all that reads them at any distance. */
export function withReaders(ids: string[], edges: Edge[]) {
  const [readers, found] = [groupBy(edges, ([input]) => input), new Set(ids)];
  for (const id of found) readers.get(id)?.forEach(([, reader]) => found.add(reader));
  return found;
}

/** The objects that lag notably more than all that they read. A plain view has no lag, and passes on its inputs'. */
export function lagOrigins(lags: Map<string, number | null>, edges: Edge[]) {
  const inputs = groupBy(edges, ([, reader]) => reader);
  const inherited = (id: string) => {
    const upstream = new Set([id]);
    for (const node of upstream) {
      if (node === id || lags.get(node) == null) inputs.get(node)?.forEach(([input]) => upstream.add(input));
    }
    upstream.delete(id);
    return Math.max(0, ...[...upstream].map((node) => lags.get(node) ?? 0));
  };
  const lagging = [...lags].filter(
    ([id, lag]) => lag !== null && lag >= NOTABLE_LAG_MS && lag - inherited(id) >= NOTABLE_LAG_MS,
  );
  return new Set(lagging.map(([id]) => id));
}

export interface Shape {
  nodes: [id: string, group: string | null, label: string][];
  edges: Edge[];
}

interface Point {
  x: number;
  y: number;
}

/** From left to right. Groups and nodes have ids of one kind, so one `boxOf` finds both. */
export function arrange({ nodes, edges }: Shape) {
  const graph = new Graph({ compound: true });
  graph.setGraph({ rankdir: "LR", nodesep: 14, ranksep: 60, edgesep: 36, marginx: 24, marginy: 24 });
  for (const [id, group, label] of nodes) {
    graph.setNode(id, { ...NODE, width: Math.max(NODE.width, NODE_PADDING + CHARACTER_WIDTH * label.length) });
    if (group !== null) graph.setNode(group, {}).setParent(id, group);
  }
  edges.forEach(([input, reader]) => graph.setEdge(input, reader, {}));
  layout(graph);
  const boxOf = (id: string) => {
    const { x, y, width, height } = graph.node(id) as Point & typeof NODE;
    return { left: x - width / 2, top: y - height / 2, width, height };
  };
  const pathOf = ([input, reader]: Edge) => {
    const [from, to] = [boxOf(input), boxOf(reader)];
    // An edge that skips ranks keeps to the lane that the layout left for it.
    const bends = (graph.edge(input, reader) as { points: Point[] }).points.slice(1, -1);
    const [entry, exit] = [bends[0], bends.at(-1)];
    const lane = entry && exit && exit.x - entry.x > NODE.width ? bends.slice(1, -1) : [];
    const start = { x: from.left + from.width, y: from.top + from.height / 2 };
    const points = [start, ...lane, { x: to.left, y: to.top + to.height / 2 }];
    const curve = (point: Point, at: number) => {
      const before = points[at] ?? start;
      const middle = (before.x + point.x) / 2;
      return `C${middle} ${before.y} ${middle} ${point.y} ${point.x} ${point.y}`;
    };
    return `M${start.x} ${start.y}${points.slice(1).map(curve).join("")}`;
  };
  const { width = 0, height = 0 } = graph.graph() as Partial<typeof NODE>;
  return { width, height, boxOf, pathOf };
}
