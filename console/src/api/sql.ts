// Running SQL with POST. Values go as parameters; where the grammar takes none, they go through `quote*`.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type Answer, ENDPOINT, isNumeric, type Report } from "./protocol";

export type Parameter = string | number | null;

/** How often a page asks again, in milliseconds. */
export const LIVE = 2000;
export const SLOW = 10_000;

export class SqlError extends Error {
  constructor(readonly report: Report) {
    super(report.message);
  }
}

export class Unreachable extends Error {
  constructor() {
    super("The server cannot be reached.");
  }
}

export const quoteName = (...parts: string[]) => parts.map((part) => `"${part.replaceAll('"', '""')}"`).join(".");
export const quoteText = (text: string) => `'${text.replaceAll("'", "''")}'`;

export async function execute(query: string, params: Parameter[] = [], settings: Record<string, string> = {}) {
  const answer = await fetch(`${ENDPOINT}?${new URLSearchParams(settings)}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ query, params }),
  })
    .then((response) => response.json() as Promise<Answer>)
    .catch(() => Promise.reject(new Unreachable()));
  if (answer.error) throw new SqlError(answer.error);
  return answer;
}

/** Times become milliseconds since 1970. */
function decode(text: string | null | undefined, type: string) {
  if (text == null) return null;
  if (type === "boolean") return text === "t";
  if (type === "timestamp with time zone") return Date.parse(text.replace(" ", "T").replace(/\+00$/, "Z"));
  return isNumeric(type) ? Number(text) : text;
}

/** A query's rows, as objects with a field for each column. `Row` is taken on trust. */
export async function select<Row>(query: string, params: Parameter[] = []): Promise<Row[]> {
  const { results } = await execute(query, params, {
    application_name: "console page",
    statement_timeout: "30s",
    statement_logging_sample_rate: "0",
    TimeZone: "UTC",
  });
  return results.flatMap(({ columns, rows }) =>
    rows.map((row) => Object.fromEntries(columns.map(({ name, type }, at) => [name, decode(row[at], type)])) as Row),
  );
}

/** Keeps a query's rows fresh while they are shown. */
export function useRows<Row>(query: string, params: Parameter[] = [], refetchInterval = LIVE) {
  return useQuery({ queryKey: [query, params], queryFn: () => select<Row>(query, params), refetchInterval });
}

/** The same, for a query that follows what is typed: the last rows stay until the next have come. */
export function useMatches<Row>(query: string, params: Parameter[] = [], refetchInterval = LIVE) {
  const queryFn = () => select<Row>(query, params);
  return useQuery({ queryKey: [query, params], queryFn, refetchInterval, placeholderData: keepPreviousData });
}

/** What follows ORDER BY for a table's `sort`. Only the `columns`' own SQL gets in, whatever the address says. */
export function orderBy(sort: string, columns: Record<string, string>) {
  const [, sql] = Object.entries(columns).find(([title]) => title === sort.replace(/^-/, "")) ?? [];
  return sql === undefined ? "" : `${sql} ${sort.startsWith("-") ? "DESC" : "ASC"} NULLS LAST,`;
}

/** Whether the role sees everyone's sessions and statements, and not only its own. */
export const useSeesAll = () =>
  useRows<{ sees: boolean }>("SELECT pg_has_role(current_user, 'mz_monitor', 'member') AS sees", [], SLOW).data?.[0]
    ?.sees ?? true;
