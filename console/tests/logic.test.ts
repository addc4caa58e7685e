// What can be tested without a browser.

import { expect, test } from "vitest";
import { withRates } from "../src/catalog/rates";
import { daysOf, projection } from "../src/pages/billing/month";
import { type Edge, lagOrigins, lineage } from "../src/pages/pipeline/graph";
import { compareNumbers } from "../src/pages/shell/numbers";
import { split } from "../src/pages/shell/script";
import { Contents } from "../src/pages/shell/transcript";
import { toCsv } from "../src/ui/csv";
import { type Points, valueAt } from "../src/ui/points";

test("CSV quotes text and disarms formulas", () => {
  expect(toCsv([['a"b,', "=1", " @x", "-2+3", "-2.5", -1, null]])).toBe(`"a""b,","'=1","' @x","'-2+3","-2.5",-1,\r\n`);
});

test("lag begins where it is not inherited, even through a plain view", () => {
  const edges: Edge[] = [
    ["table", "slow"],
    ["slow", "view"],
    ["view", "after"],
    ["table", "other"],
  ];
  const lags = new Map(Object.entries({ table: 0, slow: 9000, view: null, after: 9000, other: 1000 }));
  expect([...lagOrigins(lags, edges)]).toEqual(["slow"]);
  expect([...lineage("view", edges)].sort()).toEqual(["after", "slow", "table", "view"]);
});

test("a rate survives its counter starting again", () => {
  const addRates = withRates<{ id: string; total: number }>(({ total }) => total);
  const rates = [100, 120, 5, 35].map((total, at) => addRates([{ id: "u1", total }], at * 2000)[0]?.rate);
  expect(rates).toEqual([null, 10, null, 15]);
});

test("a script is cut where psql would cut it", () => {
  const statements = [
    "SELECT ';''x', \"a;\", E'\\';', date'\\'",
    "SELECT $a$;$$;$a$, $1, a$b$ /* ; /* ; */ ; */ -- ;\n  + (1;2)",
    "SELECT 'never closed; SELECT 2",
  ];
  const script = `-- first;\n${statements.join(" ;; /* between */\n")}`;
  expect(split(script)).toEqual(statements.map((sql) => ({ sql, start: script.indexOf(sql) })));
  expect(split("-- nothing\n;")).toEqual([]);
});

test("numbers are ordered to their last digit", () => {
  const ordered = [
    "-Infinity",
    "-10.5",
    "-0.5",
    "-1e-07",
    "9007199254740992",
    "9007199254740992.01",
    "9007199254740993",
    "NaN",
  ];
  expect(ordered.toReversed().sort(compareNumbers)).toEqual(ordered);
});

test("a line has a value only where it is", () => {
  const points: Points = [
    [10, 1],
    [20, 2],
    [30, null],
    [40, 4],
  ];
  expect([5, 9, 14, 16, 25, 39, 50].map((time) => valueAt(points, time, 1))).toEqual([null, 1, 1, 2, null, 4, null]);
  expect(valueAt(points, 19, 1, true)).toBe(1);
});

test("only the rest of the month is projected", () => {
  expect(daysOf("2028-02").at(-1)).toBe("2028-02-29");
  expect(projection("2028-12", 10, 2, Date.parse("2028-12-31T21:00Z"))).toBe(16);
  expect(projection("2028-11", 10, 2, Date.parse("2028-12-31T21:00Z"))).toBe(10);
});

test("changes add up in any order, and progress adds nothing", () => {
  const contents = new Contents(2);
  [
    ["1", "f", "2", "a"],
    ["2", "f", "-1", "b"],
    ["2", "f", "1", "b"],
    ["3", "t", null, null],
  ].forEach((change) => contents.apply(change));
  expect([...contents.rows.values()]).toMatchObject([{ values: ["a"], copies: 2 }]);
});
