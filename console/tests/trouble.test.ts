// What the console says when something is wrong, and before it does something that cannot be undone.

import { expect, test } from "vitest";
import {
  button,
  confirm,
  driveConsole,
  follow,
  list,
  page,
  pidOf,
  region,
  rowsOf,
  sees,
  server,
  standIn,
  whileFrozen,
} from "./driving";

driveConsole(`
  CREATE TABLE events (id int);
  CREATE TABLE wide AS SELECT k, repeat(md5(k::text), 250) AS v FROM generate_series(1, 8000) k`);

test("a replica's outages stay listed when it is replaced, and hide no other's", async () => {
  process.kill(await pidOf("default"), "SIGKILL");
  await server.sql("CREATE CLUSTER small SIZE 'mem=32MiB,disk=0'; CREATE INDEX too_large IN CLUSTER small ON wide (k)");
  await page.goto("/console/objects");
  await follow("too_large");
  await sees(page.locator(".message"), /its replica ran out of memory.*Resize the cluster/);
  await follow("Environment Overview");
  await sees(list("Outages"), /small.r1 ran out of memory \d+ times since.*default.r1 crashed/);
  await button("Review SQL", region("Advice").getByRole("listitem").filter({ hasText: "Resize small" })).click();
  await confirm("SET (SIZE = '25cc')");
  await sees(list("Outages"), /small.r1 ran out of memory.*replaced or dropped at.*Resize the cluster/);
  await server.sql("DROP CLUSTER small CASCADE");
});

test("a frozen replica is not called online", async () => {
  await server.sql("CREATE MATERIALIZED VIEW tally AS SELECT count(*) FROM events");
  await page.goto("/");
  await whileFrozen(await pidOf("default"), async () => {
    await sees(region("Cluster default"), "Unresponsive");
    await follow("Maintained Objects");
    await sees(rowsOf("Objects"), /tally.*Stalled · its replica stopped answering/);
  });
  await follow("Environment Overview");
  await sees(list("Outages"), /default.r1 stopped answering\. It came back at/);
});

test("a webhook shows its URL, its messages and its rejects", async () => {
  await server.sql(`CREATE SOURCE "a hook" FROM WEBHOOK BODY FORMAT JSON`);
  await page.goto("/console/sources");
  const url = await rowsOf("Webhooks").locator("code").innerText();
  expect(url).toBe(`${server.url}/api/webhook/freshet/public/a%20hook`);
  for (const body of ["{}", "[]", "{oops"]) await fetch(url, { method: "POST", body });
  await expect
    .poll(async () => (await rowsOf("Sources").locator("td").allInnerTexts()).slice(4))
    .toEqual(["3", "9 B", "–", "–", "1"]);
  await sees(rowsOf("Rejected messages"), /a hook.*invalid input.*\{oops/);
  await server.sql(`DROP SOURCE "a hook"`);
});

test("a source that pauses, or whose table stops, gives the reason and the fix", async () => {
  await server.sql("CREATE CLUSTER ingest (SIZE '25cc', REPLICATION FACTOR 0)");
  await server.sql("CREATE SOURCE house IN CLUSTER ingest FROM LOAD GENERATOR AUCTION FOR TABLES (bids)");
  await page.goto("/console/sources");
  await sees(page.locator(".message"), /house is paused.*its cluster has no replica.*REPLICATION FACTOR = 1/);

  await server.sql(`
    INSERT INTO ${await standIn("mz_source_statuses")} (id, name, type, status, error, details)
    SELECT id, name, 'postgres', 'running', NULL, '{"failed_tables": {"public.bids": "it is gone"}}'::jsonb
    FROM mz_objects WHERE name = 'house'
    UNION ALL SELECT id, name, 'subsource', 'stalled', 'it is gone', '{"hints": ["Publish it."]}'
    FROM mz_objects WHERE name = 'bids'`);
  await sees(rowsOf("Sources"), /house.*Degraded/);
  await sees(page.getByRole("alert"), "bids is stalledit is gonePublish it.");
  await follow("Maintained Objects");
  await sees(rowsOf("Objects"), /house.*Degraded · public.bids has stopped/);
  await server.sql("DROP CLUSTER ingest CASCADE");
});

test("cancelling a statement that has ended spares the next", async () => {
  const socket = await page.context().newPage();
  await socket.goto("/console/shell?sql=SUBSCRIBE events");
  await sees(socket.locator(".cm-line"), "SUBSCRIBE");
  await button("Run", socket).click();
  await page.goto("/console/activity");
  await button("Cancel", rowsOf("Sessions").filter({ hasText: "SUBSCRIBE events" })).click();
  await button("Cancel", socket).click();
  await button("Run", socket).click();
  await sees(socket.locator(".status"), "Live");
  await confirm("pg_cancel_backend");
  await sees(page.getByRole("status"), "It had already ended");
  await server.sql("INSERT INTO events VALUES (77)");
  await sees(socket.getByRole("cell"), "77");
});

test("dropping a cluster lists all that goes with it, first", async () => {
  await server.sql(`
    CREATE CLUSTER doomed (SIZE '25cc', REPLICATION FACTOR 0); CREATE SCHEMA other;
    CREATE MATERIALIZED VIEW a IN CLUSTER doomed AS TABLE events; CREATE VIEW other.b AS TABLE a;
    CREATE MATERIALIZED VIEW c AS TABLE other.b`);
  await page.goto("/");
  await button("Drop", region("Cluster doomed")).click();
  await expect
    .poll(() => list("Objects that go with it").getByRole("listitem").allInnerTexts())
    .toEqual(["a Materialized view", "other.b View", "c Materialized view on default"]);
  await page.getByRole("checkbox").check();
  await confirm("CASCADE");
});

test("the pipeline shows where lag begins after a restart", async () => {
  await server.sql(`
    CREATE CLUSTER stopped (SIZE '25cc', REPLICATION FACTOR 0);
    CREATE MATERIALIZED VIEW stuck IN CLUSTER stopped AS TABLE events; CREATE INDEX unbuilt IN CLUSTER stopped ON events (id);
    CREATE MATERIALIZED VIEW waiting AS SELECT count(*) FROM stuck`);
  await server.restart();
  await page.goto("/console/pipeline");
  await sees(page.locator(".message"), /Lag begins at stuck \(\d+ s\), unbuilt \(not hydrated\)\./);
});
