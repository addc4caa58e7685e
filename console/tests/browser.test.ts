// Each page, in Chromium, against the binary and the console that is embedded in it.

import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { quoteName } from "../src/api/sql";
import {
  button,
  confirm,
  download,
  driveConsole,
  follow,
  list,
  page,
  pidOf,
  region,
  rowsOf,
  run,
  sees,
  server,
  write,
} from "./driving";
import { startServer } from "./server";

const HOSTILE = `<img src=x onerror=alert(1)>"'`;

driveConsole(`
  CREATE CLUSTER work SIZE = '25cc';
  CREATE TABLE orders (id int PRIMARY KEY, region text, amount int);
  INSERT INTO orders SELECT n, 'north', 1 FROM generate_series(1, 100) n;
  CREATE MATERIALIZED VIEW revenue IN CLUSTER work AS SELECT region, sum(amount) AS total FROM orders GROUP BY 1;
  CREATE INDEX revenue_by_region ON revenue (region);`);

test("a killed replica is marked, and comes back", async () => {
  await page.goto("/");
  await sees(region("Cluster work"), "Online");
  process.kill(await pidOf("work"), "SIGKILL");
  await sees(list("Outages"), /work.r1 crashed.*It came back at/);
  await sees(region("Cluster work"), /Online.*Memory \d/);
  expect(await region("Utilization").locator("canvas").count()).toBe(3);
});

test("a cluster is created, resized, replicated and dropped", async () => {
  await page.goto("/");
  await button("New cluster").click();
  await page.getByLabel("Name").fill(HOSTILE);
  await confirm(`CREATE CLUSTER ${quoteName(HOSTILE)} (SIZE = '25cc', REPLICATION FACTOR = 1)`);
  const cluster = region(`Cluster ${HOSTILE}`);
  await button("Resize", cluster).click();
  await page.getByRole("radio", { name: /^50cc/ }).check();
  await confirm("SET (SIZE = '50cc')");
  await sees(cluster.locator("header"), "50cc");
  await button("Replicate", cluster).click();
  await page.getByRole("spinbutton", { name: "Replicas" }).fill("2");
  await confirm("SET (REPLICATION FACTOR = 2)");
  await sees(cluster, "r2");
  await button("Drop", cluster).click();
  await confirm("DROP CLUSTER");
  await cluster.waitFor({ state: "detached" });
});

test("advice shows its SQL before it runs", async () => {
  await page.goto("/");
  await follow("default");
  await button("Review SQL", region("Advice").getByRole("listitem").filter({ hasText: "Single replica" })).click();
  await confirm("SET (REPLICATION FACTOR = 2)");
  await sees(region("Cluster default"), "r2");
  await server.sql(`ALTER CLUSTER "default" SET (REPLICATION FACTOR = 1)`);
});

test("objects are searched, filtered and sorted, and each has a page", async () => {
  await page.goto("/console/objects?sort=Name");
  await expect
    .poll(() => rowsOf("Objects").locator(".object-link").allInnerTexts())
    .toEqual(["revenue", "revenue_by_region"]);
  await button("Name").click();
  await sees(rowsOf("Objects").first(), "revenue_by_region");
  await page.keyboard.press("/");
  await page.keyboard.type("nothing");
  await page.getByText("No object matches.").waitFor();
  await page.getByRole("searchbox").clear();
  await page.getByLabel("Cluster").selectOption("work");
  await page.reload();
  await sees(rowsOf("Objects"), /Running.*\d+ (B|KiB)/);
  expect(await rowsOf("Objects").count()).toBe(1);
  await follow("revenue");
  await sees(region("SQL"), "sum(amount)");
  await sees(rowsOf("Operators"), /\d+ (B|KiB)/);
  await region("Size").locator("canvas").waitFor();
});

test("a name is only ever text", async () => {
  await server.sql(`CREATE MATERIALIZED VIEW ${quoteName(HOSTILE)} AS SELECT id FROM orders`);
  await page.goto("/console/pipeline");
  await page.getByRole("link", { name: HOSTILE }).waitFor();
  await page.keyboard.press("Control+k");
  await page.getByRole("combobox", { name: "Name" }).fill("<img");
  await page.getByRole("option", { name: HOSTILE }).waitFor();
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: HOSTILE }).waitFor();
  await sees(region("SQL"), "onerror");
  await follow("Query");
  await button("Run").click();
  await sees(region("Output"), "100 rows");
  expect(await page.locator("img[src=x]").count()).toBe(0);
  await server.sql(`DROP MATERIALIZED VIEW ${quoteName(HOSTILE)}`);
});

test("the pipeline shows where lag begins", async () => {
  await server.sql(`
    CREATE CLUSTER stopped SIZE = '25cc';
    CREATE TABLE events (id int);
    CREATE MATERIALIZED VIEW stuck IN CLUSTER stopped AS SELECT id FROM events;
    CREATE MATERIALIZED VIEW waiting AS SELECT count(*) FROM stuck;`);
  await server.sql("SELECT * FROM waiting");
  await server.sql("ALTER CLUSTER stopped SET (REPLICATION FACTOR = 0)");
  await server.sql("INSERT INTO events VALUES (1)");
  await page.goto("/console/pipeline");
  await sees(page.getByRole("link", { name: "stuck" }), "Lag begins here");
  expect(await page.getByRole("link", { name: "waiting" }).innerText()).not.toContain("Lag begins");
  await server.sql("DROP CLUSTER stopped CASCADE");
});

test("a source shows its status and its messages", async () => {
  await server.sql("CREATE SOURCE ticks FROM LOAD GENERATOR COUNTER");
  await page.goto("/console/sources");
  await sees(rowsOf("Sources"), /ticks.*Running/);
  await sees(rowsOf("Sources").locator("td:nth-child(5)"), /^[1-9]/);
  await sees(region("Sinks"), "There are no sinks");
  await sees(region("Rejected messages"), "Nothing has been rejected");
  await server.sql("DROP SOURCE ticks");
});

test("a source's tables are listed apart from it, each with its status", async () => {
  await server.sql("CREATE SOURCE house FROM LOAD GENERATOR AUCTION (UP TO 1)");
  await page.goto("/console/sources");
  await sees(rowsOf("Tables of sources"), /house_bids.*house.*Running/);
  await sees(rowsOf("Sources"), /house.*Running/);
  expect([await rowsOf("Sources").count(), await rowsOf("Tables of sources").count()]).toEqual([1, 5]);
  await server.sql("DROP SOURCE house");
});

test("jobs and collectors are listed", async () => {
  await page.goto("/console/jobs?job=hydration");
  await sees(rowsOf("Runs"), /Hydration.*revenue.*Succeeded/);
  await sees(rowsOf("Jobs"), /Hydration.*\d m?s/);
  await sees(rowsOf("Collectors"), /Arrangement sizes.*Succeeded.*1 h.*(in \d|now)/);
});

test("usage is priced, and exported with no formulas", async () => {
  await server.sql(`CREATE CLUSTER "=1+1" SIZE = '25cc'`);
  await page.goto("/");
  await sees(region("Cluster =1+1"), "Online");
  await server.sql(`DROP CLUSTER "=1+1"`);
  await follow("Billing");
  await page.getByLabel("Price per credit").fill("4");
  await sees(page.locator("dd"), "$3.00an hour");
  await sees(rowsOf("Credits by cluster"), "=1+1");
  expect(await download("Export CSV")).toContain(`,"'=1+1",`);
});

test("the shell follows a subscription until it is cancelled", async () => {
  await page.goto("/console/shell");
  await run("SUBSCRIBE revenue");
  await sees(rowsOf("Live rows"), "north100");
  await server.sql("INSERT INTO orders VALUES (101, 'north', 23)");
  await sees(rowsOf("Live rows"), "north123");
  expect(await rowsOf("Live rows").count()).toBe(1);
  await button("Cancel").click();
  await sees(region("Output"), "Canceled");
});

test("the shell completes names, points at errors, and keeps its session and history", async () => {
  await page.goto("/console/shell");
  await run("SELECT '🌊', nope FROM orders");
  await sees(page.getByRole("alert"), 'column "nope" does not exist');
  await sees(page.locator(".cm-lintRange-error"), /^nope$/);
  await page.getByRole("combobox", { name: "Cluster" }).selectOption("work");
  await sees(region("Output"), /^SETTook/);
  await run("SHOW cluster");
  await sees(rowsOf("Rows"), "work");
  await write("SELECT * FROM reve");
  await expect
    .poll(
      async () => {
        await page.keyboard.press("Control+Space");
        return page.getByRole("option", { name: "revenue" }).count();
      },
      { interval: 250 },
    )
    .toBe(1);
  await page.reload();
  await button("History").click();
  await sees(page.getByRole("dialog"), "SHOW cluster");
});

test("a session is cancelled from the list, and changes are in the audit log", async () => {
  const subscription = server.sql("SUBSCRIBE orders").catch((error: Error) => error.message);
  await page.goto("/console/activity");
  await button("Cancel", rowsOf("Sessions").filter({ hasText: "SUBSCRIBE orders" })).click();
  await confirm("pg_cancel_backend");
  expect(await subscription).toContain("canceling statement");
  await sees(rowsOf("Audit log"), "freshet");
});

test("a thousand objects draw only the rows in view", async () => {
  const views = Array.from({ length: 1000 }, (_, at) => `CREATE INDEX many_${at} IN CLUSTER many ON orders (id)`);
  await server.sql(`CREATE CLUSTER many (SIZE = '25cc', REPLICATION FACTOR = 0); ${views.join(";")}`);
  await page.goto("/console/objects?cluster=many&sort=Name");
  await sees(rowsOf("Objects"), "many_0");
  expect(await rowsOf("Objects").count()).toBeLessThan(60);
  await page.locator(".table").press("End");
  await sees(rowsOf("Objects"), "many_999");
});

test("a server with a password asks for it, and then shows the page that was asked for", async () => {
  const guarded = await startServer();
  try {
    await guarded.sql(`CREATE USER ada PASSWORD 'right'; CREATE MATERIALIZED VIEW shown AS SELECT 1;
                       ALTER ROLE freshet PASSWORD 'closed'`);
    await page.goto(`${guarded.url}/console/shell`);
    await page.getByLabel("Role").fill("ada");
    await page.getByLabel("Password").fill("wrong");
    await button("Log in").click();
    await sees(page.getByRole("alert"), "password authentication failed");
    await page.getByLabel("Password").fill("right");
    await button("Log in").click();
    await run("SELECT upper(current_user)");
    await sees(page.getByRole("cell"), "ADA");
    await follow("Maintained Objects");
    await sees(rowsOf("Objects"), "shown");
    await button("Log out").click();
    await button("Log in").waitFor();
  } finally {
    await guarded.stop();
  }
});

test("nothing of one login reaches the next, in any tab", async () => {
  const guarded = await startServer();
  const logIn = async (tab: Page, role: string) => {
    await tab.getByLabel("Role").fill(role);
    await tab.getByLabel("Password").fill("right");
    await button("Log in", tab).click();
  };
  const isFreshFor = async (role: string) => {
    await sees(button("Log out"), role);
    await button("History").click();
    await sees(page.getByRole("dialog"), "Nothing has been run yet");
    await page.keyboard.press("Escape");
    expect(await page.getByText(/classified/i).count()).toBe(0);
    await run("SELECT upper(current_user), upper('classified')");
    await sees(page.getByRole("cell"), new RegExp(`^${role.toUpperCase()}$`));
  };
  try {
    await guarded.sql("CREATE USER ada PASSWORD 'right'; ALTER ROLE freshet PASSWORD 'right'");
    await page.goto(`${guarded.url}/console/shell?sql=SELECT 'classified'`);
    await logIn(page, "freshet");
    await button("Run").click();
    await sees(page.getByRole("cell"), "classified");

    const other = await page.context().newPage();
    await other.goto(`${guarded.url}/console/shell`);
    await button("Log out", other).click();
    await logIn(other, "ada");
    await isFreshFor("ada");

    // This time no tab is told.
    await page.request.post(`${guarded.url}/api/login`, { data: { user: "freshet", password: "right" } });
    await isFreshFor("freshet");
  } finally {
    await guarded.stop();
  }
});

// Last, because it stops the server.
test("a lost server is reported, over what it last said", async () => {
  await page.goto("/");
  await region("Cluster work").waitFor();
  await server.stop();
  await sees(page.getByRole("alert"), "Disconnected");
  expect(await region("Cluster work").isVisible()).toBe(true);
});
