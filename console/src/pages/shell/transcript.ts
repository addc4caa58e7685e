// What a request has given so far, built up from its events. It is changed in place: results can be large.

import type { Heading, Report, SocketEvent, TextRow } from "../../api/protocol";

export const MAX_ROWS = 10_000;

export class Result {
  /** A query's first rows, or a subscription's newest changes. */
  rows: TextRow[] = [];
  received = 0;
  tag?: string;
  /** For a subscription, what its changes add up to. */
  readonly contents?: Contents;

  constructor(readonly columns: Heading[]) {
    const names = columns.map(({ name }) => name);
    if (/^mz_timestamp,(mz_progressed,)?mz_diff,/.test(names.join()))
      this.contents = new Contents(names.indexOf("mz_diff"));
  }

  add(rows: TextRow[]) {
    this.received += rows.length;
    rows.forEach((row) => this.contents?.apply(row));
    if (this.contents) this.rows = this.rows.concat(rows).slice(-MAX_ROWS);
    else this.rows.push(...rows.slice(0, MAX_ROWS - this.rows.length));
  }
}

export interface LiveRow {
  key: string;
  values: TextRow;
  copies: number;
  /** Whether it came after the first time that was seen. */
  isChange: boolean;
}

export class Contents {
  readonly rows = new Map<string, LiveRow>();
  private firstTime?: string | null;

  constructor(readonly diffColumn: number) {}

  apply(change: TextRow) {
    this.firstTime ??= change[0];
    const values = change.slice(this.diffColumn + 1);
    const key = JSON.stringify(values);
    // A progress row has no difference, and so changes nothing.
    const copies = (this.rows.get(key)?.copies ?? 0) + Number(change[this.diffColumn]);
    if (copies === 0) this.rows.delete(key);
    else this.rows.set(key, { key, values, copies, isChange: change[0] !== this.firstTime });
  }
}

export class Transcript {
  readonly results: Result[] = [];
  readonly notices: Report[] = [];
  error?: Report;
  readonly began = performance.now();
  ended?: number;

  constructor(readonly sql: string) {}

  record(event: SocketEvent) {
    const last = this.results.at(-1);
    switch (event.type) {
      case "columns":
        return void this.results.push(new Result(event.columns));
      case "rows":
        return last?.add(event.rows);
      case "complete":
        if (last && last.tag === undefined) last.tag = event.tag;
        else this.results.push(Object.assign(new Result([]), { tag: event.tag }));
        return;
      case "notice":
        return void this.notices.push(event);
      case "error":
        this.error = event;
        return;
      case "ready":
        this.ended = performance.now();
    }
  }
}

/** The server counts characters from one; a string counts UTF-16 units from zero. */
export const offsetOf = (sql: string, position: number) => [...sql].slice(0, position - 1).join("").length;
