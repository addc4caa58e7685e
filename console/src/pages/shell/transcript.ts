// What a script has given so far, built up from its events. It is changed in place: results can be large.

import type { Heading, Report, SocketEvent, TextRow, Transaction } from "../../api/protocol";
import { split, type Statement } from "./script";

const MAX_ROWS = 10_000;
const CANCELED = "57014";

export class Result {
  /** A query's first rows, or a subscription's newest changes. */
  rows: TextRow[] = [];
  received = 0;
  tag?: string;
  /** Absent unless it is in a transaction that has not been committed. */
  fate?: "not committed" | "rolled back";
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

/** Where a script was in the editor. */
export interface Origin {
  offset: number;
  line: number;
}

/** A script is sent a statement at a time, so that each commits by itself. It stops at its first error. */
export class Transcript {
  readonly results: Result[] = [];
  readonly notices: Report[] = [];
  error?: Report;
  readonly began = performance.now();
  ended?: number;
  /** Those that have not been sent. */
  readonly waiting: Statement[];
  /** The last that was. */
  current?: Statement;
  /** Oldest first, each with the number of results that there were. A name may be used twice. */
  private readonly savepoints: { name: string; results: number }[] = [];

  constructor(
    readonly sql: string,
    readonly origin?: Origin,
  ) {
    this.waiting = split(sql);
  }

  /** The next statement to send. Without one, the script has ended. */
  advance(isCanceled: boolean) {
    const next = this.error || isCanceled ? undefined : this.waiting.shift();
    if (next) this.current = next;
    else this.ended = performance.now();
    return next?.sql;
  }

  get wasCanceled() {
    return this.error?.code === CANCELED && this.error.message.includes("user request");
  }

  /** Where in the script the error is, or else where its statement begins. */
  get errorOffset() {
    if (!this.error || !this.current) return undefined;
    const { sql, start } = this.current;
    return start + Math.min(offsetOf(sql, this.error.position ?? 1), sql.length - 1);
  }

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
        return this.settle(event.transaction);
    }
  }

  /** Follows what becomes of a transaction's statements. */
  settle(transaction: Transaction) {
    const last = this.error ? undefined : this.results.at(-1);
    const written = /("[^"]*"|\S+)$/.exec(this.current?.sql ?? "")?.[0] ?? "";
    const name = written.startsWith('"') ? written.slice(1, -1) : written.toLowerCase();
    const named = this.savepoints.map((it) => it.name).lastIndexOf(name);
    const decide = (fate: Result["fate"], from = 0) =>
      this.results.slice(from).forEach((it) => it.fate === "not committed" && (it.fate = fate));
    if (transaction === "idle") return decide(last?.tag === "COMMIT" ? undefined : "rolled back");
    if (last?.tag === "SAVEPOINT") this.savepoints.push({ name, results: this.results.length });
    if (last?.tag === "RELEASE") this.savepoints.length = Math.max(named, 0);
    if (last?.tag === "ROLLBACK") {
      decide("rolled back", this.savepoints[named]?.results);
      this.savepoints.length = named + 1;
    } else if (last) last.fate = "not committed";
  }
}

/** The server counts characters from one; a string counts UTF-16 units from zero. */
export const offsetOf = (sql: string, position: number) => [...sql].slice(0, position - 1).join("").length;
