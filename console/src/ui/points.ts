// A line's values over time.

/** In order of time, in milliseconds. A null is a gap. */
export type Points = [time: number, value: number | null][];

/** The nearest value, or for a `stepped` line the last. Nothing where the line is not, unless it is `within` reach. */
export function valueAt(points: Points, time: number, within: number, stepped = false) {
  const place = points.findLastIndex(([at]) => at <= time);
  const [before, after] = [points[place], points[place + 1]];
  if (before?.[1] != null && after?.[1] != null)
    return stepped || time - before[0] <= after[0] - time ? before[1] : after[1];
  return [before, after].find((point) => point?.[1] != null && Math.abs(point[0] - time) <= within)?.[1] ?? null;
}

/** The samples' points, with a gap wherever two do not `join`. */
export function withGaps<Sample extends { time: number }>(
  samples: Sample[],
  value: (sample: Sample) => number | null,
  join: (earlier: Sample, later: Sample) => boolean,
) {
  return samples.flatMap((sample, at): Points => {
    const next = samples[at + 1];
    const point: Points = [[sample.time, value(sample)]];
    return next && !join(sample, next) ? [...point, [(sample.time + next.time) / 2, null]] : point;
  });
}
