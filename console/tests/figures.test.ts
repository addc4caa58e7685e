// Sizes, costs and histories: that each figure is the true one, and can be found.

import { expect, test } from "vitest";
import {
  button,
  confirm,
  download,
  driveConsole,
  follow,
  list,
  page,
  region,
  rowsOf,
  sees,
  server,
  standIn,
} from "./driving";
import { startServer } from "./server";

driveConsole("CREATE TABLE t (k int)");

/** The tooltip at that share of the card's first chart. */
async function hover(card: string, share: number) {
  const plot = region(card).locator(".u-over").first();
  const width = (await plot.boundingBox())?.width ?? 0;
  await plot.hover({ position: { x: share * (width - 2) + 1, y: 20 } });
  return region(card).locator(".tooltip").innerText();
}

test("a size's credits and memory are those of all its processes", async () => {
  await server.sql("CREATE CLUSTER wide SIZE 'scale = 4, workers = 1, mem = 256 MiB'");
  await page.goto("/");
  await sees(region("Cluster wide"), /of 4 cores.*of 1 GiB/);
  await sees(page.locator(".stats"), "Credits an hour1.50");
  await server.sql("DROP CLUSTER wide");
});

test("a new object's growth is there before its page is opened", async () => {
  await server.sql("CREATE INDEX growing ON t (k)");
  const recorded = async () =>
    (await server.sql("SELECT DISTINCT size FROM mz_internal.mz_recent_object_arrangement_sizes")).length;
  await expect.poll(recorded).toBe(1);
  await server.sql("INSERT INTO t SELECT generate_series(1, 20000)");
  await expect.poll(recorded).toBeGreaterThan(1);
  await page.goto("/console/objects");
  await follow("growing");
  await region("Size").locator("canvas").waitFor();
  const seen = new Set<string>();
  // Leftwards, as the chart itself moves, so that no part of it slips past.
  for (let share = 1; share >= 0 && !seen.has("nothing"); share -= 0.01)
    seen.add(/r1\s+[\d.]+ (\w+)/.exec(await hover("Size", share))?.[1] ?? "nothing");
  expect([...seen]).toEqual(["KiB", "B", "nothing"]);
});

test("an index that has spilled shows memory and disk apart", async () => {
  await server.sql("CREATE TABLE wide AS SELECT k, repeat(md5(k::text), 250) AS v FROM generate_series(1, 10000) k");
  await server.sql(
    "CREATE CLUSTER small SIZE 'mem=48MiB,disk=1GiB'; CREATE INDEX spilled IN CLUSTER small ON wide (k)",
  );
  await page.goto("/console/objects?cluster=small");
  await button("Disk").waitFor();
  await sees(rowsOf("Objects"), /Running.*B\d+(\.\d+)? MiB/);
  const [memory = "", disk = ""] = (await rowsOf("Objects").locator("td").allInnerTexts()).slice(5);
  expect(memory.endsWith("MiB") ? parseFloat(memory) : 0).toBeLessThan(48);
  expect(disk).toMatch(/^\d{2,3}(\.\d)? MiB$/);
  await follow("spilled");
  await sees(page.locator(".stats"), /and .* MiB on disk/);
  await server.sql("DROP CLUSTER small CASCADE");
});

test("a week of history is drawn, with no value from before a replica was there", async () => {
  await server.sql("CREATE CLUSTER young SIZE '25cc'");
  await server.sql(`
    INSERT INTO ${await standIn("mz_cluster_replica_metrics_history")}
    SELECT r.id, 0, 500000000, 1 << 30, 0, now() - n * interval '5 minutes', r.cluster_id
    FROM mz_cluster_replicas r JOIN mz_clusters c ON c.id = r.cluster_id, generate_series(1, 2016) n WHERE c.name = 'default'`);
  await page.goto("/console?range=7d");
  await sees(region("Cluster young"), /Online.*CPU \d/);
  await expect.poll(() => hover("Utilization", 1)).toContain("young.r1");
  const early = await hover("Utilization", 0.02);
  expect(early).toMatch(/default.r1\s+25%/);
  expect(early).not.toContain("young");
  await server.sql("DROP CLUSTER young");
});

test("a cluster is told to look after itself, and its decisions are listed", async () => {
  await server.sql("CREATE CLUSTER own SIZE '25cc'");
  await page.goto("/");
  await button("Automate", region("Cluster own")).click();
  await page.getByLabel("Largest size").fill("100cc");
  await page.getByLabel("Suspend after").fill("1s");
  await confirm("SET (MAX SIZE = '100cc')");
  await sees(region("Cluster own"), /from 25cc to 100cc.*Suspended/);
  await server.sql("SET cluster = own; SELECT count(*) FROM t");
  await sees(list("Decisions"), /own woke at 25cc\. A query needs it.*own was suspended\. Nothing had needed it/);
  await server.sql("DROP CLUSTER own");
});

test("a month's bill ends with the month, and keeps clusters of one name apart", async () => {
  await server.sql(`
    INSERT INTO ${await standIn("mz_cluster_usage")} VALUES ('u8', 'c', '2025-01-31 22:00Z', 3600, 1),
      ('u9', 'c', '2025-01-31 23:00Z', 3600, 2), ('u9', 'c', '2025-02-01 00:00Z', 1800, 4)`);
  await page.goto("/console/billing?month=2025-01");
  await sees(page.locator(".stats"), "Credits used3.00");
  await sees(region("By cluster"), /c \(u9\).*2\.00.*c \(u8\).*1\.00/);
  expect((await download("Export CSV")).trim().split("\r\n").slice(-2)).toEqual([
    `"total","c",3600,2,2,"u9"`,
    `"total",,7200,3,3,`,
  ]);
  await page.getByLabel("Month").selectOption("2025-02");
  await sees(page.locator(".stats"), "Credits used4.00");
  await page.getByLabel("Price per credit").fill("-1");
  await sees(page.getByRole("alert"), "zero or more");
  await sees(page.locator(".stats"), "Cost so far–");
});

test("a sink's throughput follows its count", async () => {
  const [statuses, statistics] = [await standIn("mz_sink_statuses"), await standIn("mz_sink_statistics")];
  await server.sql(`
    INSERT INTO ${statuses} (id, name, type, status) SELECT id, 'out', 'kafka', 'running' FROM mz_objects WHERE name = 't';
    INSERT INTO ${statistics} SELECT id, NULL, 0, 0, 0 FROM ${statuses}`);
  await page.goto("/console/sources");
  await sees(rowsOf("Sinks"), /out.*Running/);
  await server.sql(`UPDATE ${statistics} SET messages_committed = 6000, bytes_committed = 2048`);
  await sees(rowsOf("Sinks"), /Running[1-9][\d,]+6,0002 KiB/);
});

test("jobs are sorted and searched over their whole history", async () => {
  await server.sql(`
    INSERT INTO ${await standIn("mz_job_history")}
    SELECT s.id, now() - n * interval '1 minute', 1000 - n, 'hydration', NULL, n, 'succeeded', 'run ' || n || '.'
    FROM mz_internal.mz_servers s, generate_series(1, 500) n`);
  await page.goto("/console/jobs");
  await sees(rowsOf("Runs").first(), "run 1.");
  await button("Duration", region("Runs")).click();
  await sees(rowsOf("Runs").first(), "run 500.");
  await page.getByRole("searchbox").fill("RUN 250.");
  await sees(rowsOf("Runs").first(), "run 250.");
});

test("statements are listed, added up and searched", async () => {
  for (const key of [1, 2, 3]) await server.sql(`SELECT k AS sought FROM t WHERE k = ${key}`);
  await expect(server.sql("SELECT 1 / 0 AS sought")).rejects.toThrow();
  await page.goto("/console/statements?search=sought");
  await sees(rowsOf("Totals"), /WHERE k = \?freshetdefault30/);
  await button("Failed").click();
  await expect
    .poll(() => rowsOf("Recent statements").allInnerTexts())
    .toEqual([expect.stringContaining("division by zero")]);
});

test("names are whole, have their schemas, and are found exactly first", async () => {
  const long = "revenue_by_region_and_product_for_the_last_ninety_days";
  const views = [...Array.from({ length: 10 }, (_, at) => `a_total_${at}`), "total", "eu.total", long];
  await server.sql(
    `CREATE SCHEMA eu; ${views.map((name) => `CREATE MATERIALIZED VIEW ${name} AS SELECT 1`).join(";")}`,
  );
  const isWhole = (element: Element) => element.scrollWidth <= element.clientWidth;
  await page.goto("/console/objects?search=revenue");
  expect(await page.getByRole("cell", { name: long }).evaluate(isWhole)).toBe(true);
  await page.goto("/console/pipeline");
  expect(await page.locator(".node strong", { hasText: long }).evaluate(isWhole)).toBe(true);
  await sees(page.locator(".node"), "eu.total");
  await page.keyboard.press("Control+k");
  await page.getByRole("combobox", { name: "Name" }).fill("total");
  const found = page.getByRole("dialog").getByRole("option").locator("span");
  await expect.poll(async () => (await found.allInnerTexts()).slice(0, 3)).toEqual(["total", "eu.total", "a_total_0"]);
});

test("a role that cannot see others is told so", async () => {
  const guarded = await startServer();
  try {
    await guarded.sql("CREATE USER ada PASSWORD 'right'; ALTER ROLE freshet PASSWORD 'closed'");
    await page.request.post(`${guarded.url}/api/login`, { data: { user: "ada", password: "right" } });
    await page.goto(`${guarded.url}/console/activity`);
    await sees(region("Sessions"), /Only your own.*You have no other session/);
  } finally {
    await guarded.stop();
  }
});
