// A real server on a temporary directory, and a real browser.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";
import type { Answer } from "../src/api/protocol";

const TARGET = resolve(import.meta.dirname, "../..", process.env.CARGO_TARGET_DIR ?? "target");
const BINARY = process.env.FRESHET_BIN ?? join(TARGET, "debug/freshet");

async function launch(directory: string, httpAddress: string) {
  const addresses = ["--sql-addr", "127.0.0.1:0", "--http-addr", httpAddress];
  const child = spawn(BINARY, ["serve", "--data-dir", directory, ...addresses], { stdio: ["ignore", "pipe", "pipe"] });
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  const exited = once(child, "exit");
  const [line] = await Promise.race([once(createInterface(child.stdout), "line"), exited]);
  const address = /http=(\S+)/.exec(String(line))?.[1];
  if (!address || !child.pid) throw new Error(`the server did not start:\n${log}`);
  return { address, pid: child.pid, end: () => (child.kill(), exited) };
}

export async function startServer() {
  const directory = mkdtempSync(join(tmpdir(), "freshet-console-"));
  let running = await launch(directory, "127.0.0.1:0");
  const url = `http://${running.address}`;
  return {
    url,
    pid: () => running.pid,
    async restart() {
      await running.end();
      running = await launch(directory, running.address);
    },
    /** The last statement's rows. */
    async sql(query: string) {
      const request = {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ query }),
      };
      const { results, error } = (await (await fetch(`${url}/api/sql`, request)).json()) as Answer;
      if (error) throw new Error(`${error.message}, in: ${query}`);
      return results.at(-1)?.rows ?? [];
    },
    async stop() {
      await running.end();
      rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

export function startBrowser() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
