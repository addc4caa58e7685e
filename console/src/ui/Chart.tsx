// Lines over time, with events on the time axis. Its colours suit both themes.

import { useEffect, useRef, useState } from "react";
import uPlot from "uplot";
import { moment } from "./format";
import { type Points, valueAt } from "./points";

const PALETTE = ["#14a3b4", "#8b7cf6", "#e8983a", "#4c8df6", "#e0619c", "#5bb65f", "#b98a63", "#8896ab"];
const [INK, GRID, BAND] = ["#868d98", "#868d9822", "#e8983a26"];
const FONT = "11px Inter, sans-serif";
const MAX_TOOLTIP_LINES = 10;
/** A line with fewer points than this shows each as a dot. */
const SPARSE_POINTS = 4;
/** How far past the end of a line, in pixels, its value is still shown. */
const REACH = 3;

export const colorAt = (place: number) => PALETTE[place % PALETTE.length] ?? INK;

export interface Line {
  label: string;
  color: string;
  dashed?: boolean;
  /** Each value holds until the next. */
  stepped?: boolean;
  points: Points;
}

export interface Mark {
  time: number;
  label: string;
  color: string;
}

interface Props {
  label: string;
  lines: Line[];
  marks: Mark[];
  format: (value: number | null) => string;
  height: number;
  /** Makes the scale one of percent, with this range shaded. Without it, the scale is one of bytes. */
  band?: readonly [number, number];
}

/** Square-root, so that a replica at 1% and the band near the limit can both be seen. */
const PERCENT_SCALE: uPlot.Scale = {
  distr: 100,
  fwd: Math.sqrt,
  bwd: (root) => root ** 2,
  range: (_, __, highest) => [0, Math.max(100, highest)],
};
const PERCENT_TICKS = [0, 5, 25, 50, 100];
const MIN_SPAN_MS = 60_000;
const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);

function aligned(lines: Line[]): uPlot.AlignedData {
  const tables = lines.map(({ points }): uPlot.AlignedData => {
    const distinct = new Map(points);
    return [[...distinct.keys()], [...distinct.values()]];
  });
  return tables.length > 0 ? uPlot.join(tables) : [[]];
}

function drawGuides(plot: uPlot, { band, marks }: Props) {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  ctx.save();
  if (band) {
    const [bottom, top] = [plot.valToPos(band[0], "y", true), plot.valToPos(band[1], "y", true)];
    ctx.fillStyle = BAND;
    ctx.fillRect(bbox.left, top, bbox.width, bottom - top);
  }
  for (const { time, color } of marks) {
    const [x, floor] = [plot.valToPos(time, "x", true), bbox.top + bbox.height];
    ctx.fillStyle = `${color}66`;
    ctx.fillRect(x - unit / 2, bbox.top, unit, bbox.height);
    ctx.fillStyle = color;
    ctx.fill(new Path2D(`M${x} ${floor}l${4 * unit} ${7 * unit}h${-8 * unit}z`));
  }
  ctx.restore();
}

function options(latest: { current: Props }, width: number, onHover: (time: number | null) => void): uPlot.Options {
  const { lines, height, band, format } = latest.current;
  const axis = { stroke: INK, font: FONT, ticks: { show: false }, grid: { stroke: GRID, width: 1 } };
  const clock = "{HH}:{mm}";
  return {
    width,
    height,
    ms: 1,
    padding: [10, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: {
      x: {
        range() {
          const { lines, marks } = latest.current;
          const ends = lines.flatMap(({ points }) => [points[0], points.at(-1)].flatMap((point) => point?.[0] ?? []));
          const times = [...ends, ...marks.map(({ time }) => time)];
          const end = times.length > 0 ? Math.max(...times) : Date.now();
          return [Math.min(end - MIN_SPAN_MS, ...times), end];
        },
      },
      y: band ? PERCENT_SCALE : { range: (_, __, highest) => [0, (highest || 1024) * 1.15] },
    },
    axes: [
      {
        ...axis,
        size: 30,
        space: 75,
        grid: { show: false },
        values: [
          [86_400_000, "{MMM} {D}"],
          [60_000, clock],
          [1, `${clock}:{ss}`],
        ],
      },
      {
        ...axis,
        ...(band ? { size: 46, splits: PERCENT_TICKS, filter: () => PERCENT_TICKS } : { size: 66, incrs: BYTE_STEPS }),
        values: (_, ticks) => ticks.map(format),
      },
    ],
    series: [
      {},
      ...lines.map(({ color, dashed, stepped }, at) => ({
        ...(stepped && { paths: uPlot.paths.stepped?.({ align: 1 }) }),
        stroke: color,
        width: dashed ? 1 : 1.75,
        dash: dashed ? [4, 4] : undefined,
        fill: dashed ? undefined : `${color}14`,
        points: { size: 5, fill: color, show: () => (latest.current.lines[at]?.points.length ?? 0) < SPARSE_POINTS },
      })),
    ],
    hooks: {
      drawAxes: [(plot) => drawGuides(plot, latest.current)],
      setCursor: [(plot) => onHover((plot.cursor.left ?? -1) < 0 ? null : plot.posToVal(plot.cursor.left ?? 0, "x"))],
    },
  };
}

/** What is at `time`: the value of each line that is there, and the marks close by. */
function Tooltip({ plot, time, lines, marks, format }: Props & { plot: uPlot; time: number }) {
  const x = plot.valToPos(time, "x");
  const within = plot.posToVal(x + REACH, "x") - time;
  const values = lines
    .map((line) => ({ ...line, value: valueAt(line.points, time, within, line.stepped) }))
    .filter(({ value }) => value !== null)
    .sort((a, b) => (b.value ?? 0) - (a.value ?? 0));
  const near = marks.filter((mark) => Math.abs(plot.valToPos(mark.time, "x") - x) < 8);
  return (
    <div className="tooltip" style={x > plot.width / 2 ? { left: 50 } : { right: 14 }}>
      <strong>{moment(time)}</strong>
      {[...near.map((mark) => ({ ...mark, value: undefined })), ...values]
        .slice(0, MAX_TOOLTIP_LINES)
        .map(({ label, color, value }, at) => (
          <div key={at}>
            <Swatch color={color} />
            <span>{label}</span>
            {value !== undefined && <b>{format(value)}</b>}
          </div>
        ))}
    </div>
  );
}

export function Chart(props: Props) {
  const host = useRef<HTMLDivElement>(null);
  const latest = useRef(props);
  const [plot, setPlot] = useState<uPlot>();
  const [time, setTime] = useState<number | null>(null);
  const { lines, marks } = props;
  const shape = JSON.stringify(lines.map(({ label, color }) => [label, color]));

  useEffect(() => {
    latest.current = props;
  });
  useEffect(() => {
    const element = host.current;
    if (!element) return;
    const made = new uPlot(options(latest, element.clientWidth, setTime), aligned(latest.current.lines), element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: made.height }));
    observer.observe(element);
    setPlot(made);
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [shape]);
  useEffect(() => {
    if (plot?.root.isConnected) plot.setData(aligned(lines));
  }, [plot, lines, marks]);

  return (
    <div className="chart">
      <div ref={host} role="img" aria-label={props.label} style={{ height: props.height }} />
      {plot && time !== null && <Tooltip {...props} plot={plot} time={time} />}
    </div>
  );
}

export const Swatch = ({ color }: { color: string }) => <i className="swatch" style={{ background: color }} />;

export function Legend({ items }: { items: { label: string; color: string }[] }) {
  return (
    <ul className="legend">
      {items.map(({ label, color }, at) => (
        <li key={at}>
          <Swatch color={color} />
          {label}
        </li>
      ))}
    </ul>
  );
}
