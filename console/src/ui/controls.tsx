// Inputs, and small indicators.

import { Search } from "lucide-react";
import { percent, words } from "./format";

interface Input {
  label: string;
  value: string;
  onChange: (value: string) => void;
}

type Options = { options: (readonly [value: string, text: string])[] };

export function SearchBox({ label, value, onChange }: Input) {
  return (
    <label className="search">
      <Search size={14} />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        value={value}
        onChange={(event) => onChange(event.target.value)}
      />
      <kbd>/</kbd>
    </label>
  );
}

export function Select({ label, value, onChange, options, disabled }: Input & Options & { disabled?: boolean }) {
  return (
    <select aria-label={label} value={value} disabled={disabled} onChange={(event) => onChange(event.target.value)}>
      {options.map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** A filter on whichever of `values` there are; the empty choice lets all through. */
export function Filter({
  all,
  values,
  show = String,
  ...input
}: Input & { all: string; values: (string | null)[]; show?: (value: string) => string }) {
  const present = [...new Set([...values, input.value])].flatMap((value) => (value ? [value] : [])).sort();
  return <Select {...input} options={[["", all], ...present.map((value) => [value, show(value)] as const)]} />;
}

export function Segments({ label, value, onChange, options }: Input & Options) {
  return (
    <div className="segments" role="group" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </div>
  );
}

const TONES = {
  good: ["online", "running", "succeeded", "live", "success"],
  busy: ["hydrating", "starting", "resizing", "active"],
  warn: ["stalled", "degraded", "idle in transaction", "waiting", "no answer", "canceled"],
  bad: ["offline", "error", "failed", "undone", "unresponsive"],
};

export function Status({ status, note }: { status: string | null; note?: string | null }) {
  if (status === null) return "–";
  const tone = Object.entries(TONES).find(([, statuses]) => statuses.includes(status))?.[0] ?? "";
  return (
    <span className={`status ${tone}`}>
      {words(status)}
      {note && ` · ${note}`}
    </span>
  );
}

/** Where a replica should be at its busiest, in percent of its size. */
export const TARGET_BAND = [70, 80] as const;

export function Meter({ label, value, note }: { label: string; value: number | null; note: string }) {
  const [low, high] = TARGET_BAND;
  const used = Math.min(value ?? 0, 100);
  return (
    <div className={`meter ${used > high ? "bad" : used >= low ? "warn" : ""}`}>
      <span>
        <small>{label}</small> {percent(value)}
      </span>
      <small>{value !== null && note}</small>
      <div role="meter" aria-label={label} aria-valuenow={used}>
        <b style={{ left: `${low}%`, width: `${high - low}%` }} />
        <i style={{ width: `${used}%` }} />
      </div>
    </div>
  );
}
