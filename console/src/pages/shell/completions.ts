// The names that the editor offers.

import { type CompletionContext, ifNotIn } from "@codemirror/autocomplete";
import { sql, type SQLNamespace } from "@codemirror/lang-sql";
import { useMemo } from "react";
import { quoteName, SLOW, useRows } from "../../api/sql";
import { groupBy } from "../../groups";
import { dialect } from "../../ui/SqlText";

interface Column {
  schema: string;
  relation: string;
  name: string;
  is_builtin: boolean;
}

const COLUMNS = `
  SELECT s.name AS schema, o.name AS relation, c.name, o.id LIKE 's%' AS is_builtin
  FROM mz_catalog.mz_columns c JOIN mz_catalog.mz_objects o ON o.id = c.id JOIN mz_catalog.mz_schemas s ON s.id = o.schema_id
  ORDER BY o.id, c.position`;

/** Relations and their columns, by schema; those on the usual search path also by their own names. */
function namespaceOf(columns: Column[]): SQLNamespace {
  const escape = (name: string) => name.replaceAll(".", "\\.");
  const paths = columns.flatMap(({ schema, relation, name }) => [
    { path: `${escape(schema)}.${escape(relation)}`, name },
    ...(schema === "public" || schema === "mz_catalog" ? [{ path: escape(relation), name }] : []),
  ]);
  return Object.fromEntries(
    [...groupBy(paths, ({ path }) => path)].map(([path, columns]) => [path, columns.map(({ name }) => name)]),
  );
}

/** Without a qualifier: those of the relations that the text names, or before it names any, all of the users'. */
const bareColumns = (columns: Column[]) => (context: CompletionContext) => {
  const word = context.matchBefore(/[."]?[\p{L}\d_]*/u);
  if (!word || /^[."\d]/.test(word.text) || (word.text === "" && !context.explicit)) return null;
  const words = new Set(
    context.state.doc
      .toString()
      .toLowerCase()
      .match(/[\p{L}\d_]+/gu),
  );
  const named = columns.filter(({ relation }) => words.has(relation.toLowerCase()));
  const offered = groupBy(named.length > 0 ? named : columns.filter((it) => !it.is_builtin), (it) => it.name);
  const options = [...offered].map(([label, [first, ...others]]) => ({
    label,
    apply: /^[a-z_][a-z\d_]*$/.test(label) ? label : quoteName(label),
    detail: others.length > 0 ? undefined : first?.relation,
    boost: 1,
  }));
  return { from: word.from, options, validFor: /^[\p{L}\d_]*$/u };
};

/** SQL, with the catalog's names. */
export function useLanguage() {
  const { data } = useRows<Column>(COLUMNS, [], SLOW);
  return useMemo(() => {
    const autocomplete = ifNotIn(
      ["String", "QuotedIdentifier", "LineComment", "BlockComment"],
      bareColumns(data ?? []),
    );
    return [
      sql({ dialect, schema: namespaceOf(data ?? []), upperCaseKeywords: true }),
      dialect.language.data.of({ autocomplete }),
    ];
  }, [data]);
}
