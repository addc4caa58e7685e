// Months as `2030-01`, in UTC.

const HOUR_MS = 3_600_000;

export const monthOf = (time: number) => new Date(time).toISOString().slice(0, 7);

export function boundsOf(month: string) {
  const start = new Date(`${month}-01T00:00:00Z`);
  return { start: start.getTime(), end: Date.UTC(start.getUTCFullYear(), start.getUTCMonth() + 1) };
}

export function daysOf(month: string) {
  const { start, end } = boundsOf(month);
  return Array.from(
    { length: (end - start) / (24 * HOUR_MS) },
    (_, at) => `${month}-${String(at + 1).padStart(2, "0")}`,
  );
}

export const nameOf = (month: string) =>
  new Date(boundsOf(month).start).toLocaleString("en-US", { month: "long", year: "numeric", timeZone: "UTC" });

/** What the month comes to if the present replicas run until its end. */
export const projection = (month: string, used: number, perHour: number, now: number) =>
  used + (perHour * Math.max(0, boundsOf(month).end - now)) / HOUR_MS;
