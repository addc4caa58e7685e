// The SQL shell, as a person types in it.

import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import {
  button,
  download,
  driveConsole,
  page,
  pidOf,
  region,
  rowsOf,
  run,
  sees,
  server,
  whileFrozen,
  write,
} from "./driving";

driveConsole("CREATE TABLE items (id int, quantity int)");

const lines = (tab = page) => tab.locator(".cm-line").allInnerTexts();
const count = async (condition: string) => (await server.sql(`SELECT count(*) FROM items WHERE ${condition}`))[0]?.[0];

test("what is typed is what is there, and Tab takes a column's name", async () => {
  await page.goto("/console/shell");
  await write("SELECT quan");
  await expect
    .poll(
      async () => {
        await page.keyboard.press("Control+Space");
        return page.getByRole("option", { name: "quantity" }).count();
      },
      { interval: 250 },
    )
    .toBe(1);
  await page.locator(".cm-tooltip-autocomplete:not(.cm-tooltip-autocomplete-disabled)").waitFor();
  await page.keyboard.press("Tab");
  expect(await lines()).toEqual(["SELECT quantity"]);

  await write("");
  await page.keyboard.type("SELECT id");
  await page.getByRole("listbox").waitFor();
  await page.keyboard.type("\nFROM items WHERE id IN (\n  1\n) OR 'it''s' = ''", { delay: 60 });
  expect(await lines()).toEqual(["SELECT id", "FROM items WHERE id IN (", "  1", ") OR 'it''s' = ''"]);
});

test("the README's example runs, and so does the first that the shell offers", async () => {
  await page.goto("/console/shell");
  await page.getByRole("button", { name: "Make a view that keeps itself up to date" }).click();
  await button("Run").click();
  await sees(rowsOf("Rows"), "north15");
  await run(/```sql\n([^`]*)/.exec(readFileSync(new URL("../../README.md", import.meta.url), "utf8"))?.[1] ?? "");
  await sees(rowsOf("Rows"), "719.99");
});

test("each statement commits by itself, and an error is in view, at its line", async () => {
  await page.goto("/console/shell");
  await run(`${"INSERT INTO items VALUES (1, 1);\n".repeat(40)}SELECT 1,\n  nope;\nDELETE FROM items;`);
  await sees(region("Output"), /LINE 42: +nope.*1 statement not run/s);
  expect((await page.getByRole("alert").boundingBox())?.y).toBeLessThan(500);
  await sees(page.locator(".cm-lintRange-error"), /^nope$/);
  expect(await count("id = 1")).toBe("40");

  await run(
    "BEGIN; DELETE FROM items; SAVEPOINT s; UPDATE items SET id = 0; SAVEPOINT s; RELEASE s; " +
      'ROLLBACK TO "s"; SELECT 1 / 0',
  );
  await sees(region("Output"), /division by zero.*DELETE 40 \(not committed\).*UPDATE 0 \(rolled back\)/s);
  await run("ROLLBACK; BEGIN; DELETE FROM items; ROLLBACK; BEGIN; INSERT INTO items VALUES (2, 2); COMMIT");
  await sees(region("Output"), /DELETE 40 \(rolled back\).*INSERT 0 1COMMITTook/s);
});

test("each tab keeps its draft, both keep the history, and a double click runs once", async () => {
  await page.goto("/console/shell?sql=INSERT INTO items VALUES (3, 3)");
  await sees(page.locator(".cm-line"), "INSERT");
  await button("Run").hover();
  for (const clickCount of [1, 2]) {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
    await sees(region("Output"), "Took");
  }
  await write("SELECT 'first draft'");
  const other = await page.context().newPage();
  await other.goto("/console/shell");
  await run("SELECT 'of the other tab'", other);
  await page.reload();
  await expect.poll(() => lines()).toEqual(["SELECT 'first draft'"]);

  await button("History").click();
  await page.getByRole("button", { name: "of the other tab" }).click();
  await button("History").click();
  await sees(page.getByRole("dialog"), /first draft.*of the other tab.*INSERT/);
  expect(await count("id = 3")).toBe("1");

  await write("CREATE SECRET s AS 'hunter2'", other);
  expect(await other.evaluate(() => JSON.stringify([localStorage, sessionStorage]))).not.toContain("hunter2");
});

test("values are whole, in order, and exported as numbers", async () => {
  await page.goto("/console/shell");
  await run(`SELECT 9007199254740992 + n % 2 AS big, 10::numeric ^ (n / 150 * 70) AS wide, repeat('long ', 50) || n AS text
             FROM generate_series(1, 150) n ORDER BY n`);
  await button("big").click();
  await button("big").click();
  await sees(rowsOf("Rows").first(), /^9007199254740992.*long 2$/);
  await button("wide").click();
  await sees(rowsOf("Rows").first(), "long 150");
  expect(
    await rowsOf("Rows")
      .locator("td")
      .nth(1)
      .evaluate((cell) => cell.scrollWidth <= cell.clientWidth),
  ).toBe(true);
  await rowsOf("Rows").first().getByRole("button", { name: "long" }).click();
  await sees(page.getByRole("dialog"), `${"long ".repeat(50)}150`);
  await page.keyboard.press("Escape");

  await run("SHOW CREATE TABLE items; SELECT repeat('x', 99)");
  await sees(page.locator(".record dd"), "x".repeat(99));
  await run("SELECT -1e-7::float8 AS f, '-1e-07+A1' AS t");
  await sees(rowsOf("Rows"), "-1e-07");
  expect(await download("CSV")).toBe(`"f","t"\r\n-1e-07,"'-1e-07+A1"\r\n`);
});

test("a subscription is not called live while its replica or the server is frozen", async () => {
  await page.goto("/console/shell");
  await run("SUBSCRIBE items");
  const status = region("Output").locator(".status");
  await sees(status, "Live");
  await whileFrozen(await pidOf("default"), () => sees(status, "no replica is online"));
  await sees(status, "Live");
  await whileFrozen(server.pid(), () =>
    Promise.all([sees(status, "No answer"), sees(page.getByRole("alert"), "Disconnected")]),
  );
  await sees(status, "Live");
});
