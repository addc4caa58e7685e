// What the server says over HTTP; docs/http.md describes it.

export const ENDPOINT = "/api/sql";

export interface Heading {
  name: string;
  type: string;
}

export type TextRow = (string | null)[];

export interface Report {
  severity: "error" | "warning" | "notice";
  code: string;
  message: string;
  detail?: string;
  hint?: string;
  /** In characters, from one. */
  position?: number;
}

export interface Answer {
  results: { tag: string; columns: Heading[]; rows: TextRow[] }[];
  notices: Report[];
  error?: Report;
}

export type Transaction = "idle" | "open" | "failed";

export type SocketEvent =
  | { type: "columns"; columns: Heading[] }
  | { type: "rows"; rows: TextRow[] }
  | { type: "complete"; tag: string }
  | ({ type: "notice" | "error" } & Report)
  | { type: "ready"; transaction: Transaction; cluster: string };

export const isNumeric = (type: string) =>
  /^(smallint|integer|bigint|real|double precision|numeric(\(.*\))?)$/.test(type);
