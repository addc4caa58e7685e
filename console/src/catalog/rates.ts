// The catalog has counters; people want rates.

/** Counters are published every few seconds, so a shorter window would flicker. */
const WINDOW_MS = 15_000;

/** Gives a function that adds to each row how much `counter` has lately grown a second. */
export function withRates<Row extends { id: string }>(counter: (row: Row) => number | null) {
  let readings: { time: number; values: Map<string, number | null> }[] = [];
  return (rows: Row[], now = Date.now()) => {
    readings = readings.filter(({ time }, at) => now - time <= WINDOW_MS || at === readings.length - 1);
    const rate = (row: Row) => {
      const value = counter(row);
      if (value === null) return null;
      // A counter starts again when its replica does.
      const base = readings.find(({ time, values }) => time < now && (values.get(row.id) ?? Infinity) <= value);
      return base ? ((value - (base.values.get(row.id) ?? 0)) * 1000) / (now - base.time) : null;
    };
    const rated = rows.map((row) => ({ ...row, rate: rate(row) }));
    readings.push({ time: now, values: new Map(rows.map((row) => [row.id, counter(row)])) });
    return rated;
  };
}
