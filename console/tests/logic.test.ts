// What can be tested without a browser.

import { expect, test } from "vitest";
import { withRates } from "../src/catalog/rates";
import { sizeNamed } from "../src/catalog/sizes";
import { daysOf, projection } from "../src/pages/billing/month";
import { type Edge, lagOrigins, lineage } from "../src/pages/pipeline/graph";
import { Contents } from "../src/pages/shell/transcript";
import { toCsv } from "../src/ui/csv";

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

test("a custom size has the smallest's share of what it leaves out", () => {
  const smallest = { size: "25cc", cpu_nano_cores: 1, memory_bytes: 4, disk_bytes: 25, credits_per_hour: 0.25 };
  const expected = { cpu_nano_cores: 2, memory_bytes: 256 * 2 ** 20, disk_bytes: 50, credits_per_hour: 0.5 };
  expect(sizeNamed("scale=1,workers=2,mem=256MiB", [smallest])).toMatchObject(expected);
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
