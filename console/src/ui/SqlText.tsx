// Highlighted SQL. The editor shares its dialect and its colours.

import { PostgreSQL, SQLDialect } from "@codemirror/lang-sql";
import { highlightCode, tagHighlighter, tags } from "@lezer/highlight";
import type { ReactNode } from "react";

// PostgreSQL's own list holds hundreds of words, such as `id` and `name`, that are far more often names.
const KEYWORDS = `all alter analyze and any array as asc begin between by cascade case cast check close cluster clusters
  commit conflict connection copy create cross cursor declare default delete desc distinct do drop else end envelope
  except exists explain factor false fetch filter for format from full generator group having if ilike in index inner
  insert intersect into is join kafka key lateral left like limit load materialized not nothing null nulls of offset on
  or order outer over partition postgres primary progress ready recursive rename replica replicas replication reset
  returning right rollback schema secret select set show sink size snapshot source subscribe swap table then to true
  union unique until up update upsert using values view wait webhook when where window with`;

const TYPES = `bigint bigserial bool boolean bytea char date float float4 float8 int int2 int4 int8 integer interval json
  jsonb numeric real serial smallint text time timestamp timestamptz uuid varchar`;

export const dialect = SQLDialect.define({
  ...PostgreSQL.spec,
  keywords: KEYWORDS.replace(/\s+/g, " "),
  types: TYPES.replace(/\s+/g, " "),
});

export const TOKEN_COLORS = [
  { tag: [tags.keyword, tags.null, tags.bool], color: "var(--keyword)" },
  { tag: tags.string, color: "var(--string)" },
  { tag: [tags.number, tags.typeName], color: "var(--number)" },
  { tag: tags.comment, color: "var(--muted)" },
  { tag: tags.special(tags.string), color: "var(--text)" },
];

const highlighter = tagHighlighter(TOKEN_COLORS.map(({ tag, color }) => ({ tag, class: color })));

export function SqlText({ sql }: { sql: string }) {
  const pieces: ReactNode[] = [];
  const put = (text: string, color: string) =>
    pieces.push(
      color ? (
        <span key={pieces.length} style={{ color }}>
          {text}
        </span>
      ) : (
        text
      ),
    );
  highlightCode(sql, dialect.language.parser.parse(sql), highlighter, put, () => pieces.push("\n"));
  return <pre className="sql">{pieces}</pre>;
}
