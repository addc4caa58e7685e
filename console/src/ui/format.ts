// Numbers and times, for people. What is not known is a dash.

type Maybe = number | null | undefined;

const known = (show: (value: number) => string) => (value: Maybe) => (value == null ? "–" : show(value));
const digits = (value: number) => String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

/** Takes units with their sizes, smallest first. */
const scaled = (units: Record<string, number>) => {
  const steps = Object.entries(units);
  return known((value) => {
    const [unit, size] = steps.findLast(([, size], at) => value >= size || at === 0) ?? ["", 1];
    return `${digits(value / size)} ${unit}`;
  });
};

export const bytes = scaled({ B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40 });
/** Of milliseconds. */
export const duration = scaled({ ms: 1, s: 1000, min: 60_000, h: 3_600_000, d: 86_400_000 });
/** The server measures it in whole seconds. */
export const lag = known((ms) => (ms === 0 ? "0 s" : duration(ms)));
export const percent = known((value) => `${Number(value.toFixed(value < 10 ? 1 : 0))}%`);
export const count = known((value) => Math.round(value).toLocaleString("en-US"));
export const amount = known((value) =>
  value.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 }),
);
export const cores = known((nano) => `${Number((nano / 1e9).toFixed(2))} ${nano === 1e9 ? "core" : "cores"}`);
export const plural = (number: number, noun: string) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const moment = known((time) =>
  new Date(time).toLocaleString("en-US", {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hourCycle: "h23",
  }),
);

export const relative = known((time) => {
  const distance = Math.abs(time - Date.now());
  if (distance < 1000) return "now";
  const span = duration(distance).replace(/\.\d+/, "");
  return time < Date.now() ? `${span} ago` : `in ${span}`;
});

/** `materialized-view` becomes `Materialized view`. */
export const words = (name: string) =>
  name.charAt(0).toUpperCase() + name.slice(1).replace(/[-_]/g, " ").replace("cpu", "CPU");

export const sum = <Item>(items: Item[], value: (item: Item) => Maybe) =>
  items.reduce((total, item) => total + (value(item) ?? 0), 0);
