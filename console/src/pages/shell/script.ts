// Cutting a script into statements where psql would: at each semicolon outside quotes, comments and brackets.

export interface Statement {
  sql: string;
  /** Where it begins in the script. */
  start: number;
}

/** A quote that is never closed takes the rest, and the server says what is wrong with that. */
const TOKEN = new RegExp(
  [
    /\s+|--.*/,
    /[eE]'(?:[^'\\]+|\\[^]|'')*'?/,
    /'[^']*'?|"[^"]*"?/,
    /(?<tag>\$(?:[\p{L}_][\p{L}\d_]*)?\$)(?:[^]*?\k<tag>|[^]*)/u,
    /[\p{L}_][\p{L}\d_$]*/u,
    /[^]/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "uy",
);

/** Block comments nest. Nothing if this one is never closed. */
function endOfComment(script: string, start: number) {
  const marks = Object.assign(/\/\*|\*\//g, { lastIndex: start });
  for (let depth = 0, mark; (mark = marks.exec(script));) {
    depth += mark[0] === "/*" ? 1 : -1;
    if (depth === 0) return marks.lastIndex;
  }
}

export function split(script: string) {
  const statements: Statement[] = [];
  let [start, end, depth] = [-1, 0, 0];
  const finish = () => {
    if (start >= 0) statements.push({ sql: script.slice(start, end), start });
    start = -1;
  };
  for (let at = 0, next; at < script.length; at = next) {
    const isComment = script.startsWith("/*", at);
    const closed = isComment ? endOfComment(script, at) : undefined;
    TOKEN.lastIndex = at;
    const token = isComment ? script.slice(at, closed) : (TOKEN.exec(script)?.[0] ?? script.slice(at));
    next = at + token.length;
    if (token === ";" && depth === 0) finish();
    else if (closed === undefined && !/^(\s|--)/.test(token)) {
      depth = Math.max(0, depth + Number(token === "(") - Number(token === ")"));
      [start, end] = [start < 0 ? at : start, next];
    }
  }
  finish();
  return statements;
}
