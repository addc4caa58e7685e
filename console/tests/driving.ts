// A server and a browser for each file of tests, a page for each test, and the ways in which they use one.

import { readFileSync } from "node:fs";
import type { Browser, Locator, Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, beforeEach, expect } from "vitest";
import { startBrowser, startServer } from "./server";

export let server: Awaited<ReturnType<typeof startServer>>;
export let page: Page;
let browser: Browser;
/** Exceptions, alerts, and breaches of the security policy: no test may cause any. */
let mishaps: string[];

/** The server begins with the objects that `sql` makes. */
export function driveConsole(sql: string) {
  beforeAll(async () => {
    browser = await startBrowser();
    server = await startServer();
    await server.sql(sql);
  });
  afterAll(() => Promise.all([browser?.close(), server?.stop()]));
  beforeEach(async () => {
    page = await (await browser.newContext({ baseURL: server.url, reducedMotion: "reduce" })).newPage();
    page.setDefaultTimeout(60_000);
    mishaps = [];
    page.on("pageerror", (error) => mishaps.push(error.message));
    page.on("dialog", (dialog) => void (mishaps.push(dialog.message()), dialog.dismiss()));
    page.on("console", (it) => it.text().includes("Content Security Policy") && mishaps.push(it.text()));
  });
  afterEach(async () => {
    await page.context().close();
    expect(mishaps).toEqual([]);
  });
}

export const button = (name: string, within: Page | Locator = page) =>
  within.getByRole("button", { name, exact: true });
export const region = (name: string) => page.getByRole("region", { name, exact: true });
export const list = (name: string) => page.getByRole("list", { name, exact: true });
export const rowsOf = (table: string) =>
  page.getByRole("table", { name: table, exact: true }).locator("tr[aria-rowindex]");
export const sees = (place: Locator, text: string | RegExp) => place.filter({ hasText: text }).first().waitFor();
export const follow = (name: string) => page.getByRole("link", { name }).first().click();

export async function confirm(sql: string) {
  const dialog = page.getByRole("dialog");
  await sees(dialog.locator("pre"), sql);
  await button("Run", dialog).click();
  await dialog.waitFor({ state: "detached" });
}

/** Deletes first: Chromium would give text that replaces a highlighted selection an inline style, and report it. */
export async function write(sql: string, tab = page) {
  await tab.getByRole("textbox", { name: "SQL" }).press("ControlOrMeta+a");
  await tab.keyboard.press("Backspace");
  await tab.keyboard.insertText(sql);
}

export async function run(sql: string, tab = page) {
  await write(sql, tab);
  await button("Run", tab).click();
}

export async function download(name: string) {
  const [file] = await Promise.all([page.waitForEvent("download"), button(name).click()]);
  return readFileSync(await file.path(), "utf8");
}

export async function pidOf(cluster: string) {
  const query = `SELECT p.pid FROM mz_internal.mz_cluster_replica_processes p
    JOIN mz_cluster_replicas r ON r.id = p.replica_id JOIN mz_clusters c ON c.id = r.cluster_id WHERE c.name = '${cluster}'`;
  await expect.poll(async () => (await server.sql(query)).length).toBe(1);
  const pid = Number((await server.sql(query))[0]?.[0]);
  expect(pid).toBeGreaterThan(1);
  return pid;
}

export async function whileFrozen(pid: number, look: () => Promise<unknown>) {
  process.kill(pid, "SIGSTOP");
  await look().finally(() => process.kill(pid, "SIGCONT"));
}

/**
 * For what takes weeks, or another system, to come about: the page's queries read an empty table of the same columns
 * in place of a relation of `mz_internal`. Gives the table's name.
 */
export async function standIn(relation: string) {
  await server.sql(`CREATE SCHEMA IF NOT EXISTS stand_in; DROP TABLE IF EXISTS stand_in.${relation}`);
  await server.sql(`CREATE TABLE stand_in.${relation} AS SELECT * FROM mz_internal.${relation} WITH NO DATA`);
  await page.route(/\/api\/sql/, (route) =>
    route.fallback({
      postData: route.request().postData()?.replaceAll(`mz_internal.${relation}`, `stand_in.${relation}`),
    }),
  );
  return `stand_in.${relation}`;
}
