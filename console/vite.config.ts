import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "fflate";
import { defineConfig, type Plugin } from "vitest/config";

/** Leaves only `NAME.gz` for each file. The compressor is a locked package, so the bytes do not depend on Node's zlib. */
const compress: Plugin = {
  name: "compress",
  writeBundle({ dir = "dist" }) {
    for (const path of readdirSync(dir).map((name) => join(dir, name))) {
      writeFileSync(`${path}.gz`, gzipSync(readFileSync(path), { level: 9, mtime: 0 }));
      rmSync(path);
    }
  },
};

export default defineConfig(({ command }) => ({
  base: command === "build" ? "/assets/" : "/",
  plugins: [compress],
  // The binary lists these files by name, in crates/freshet/src/console.rs.
  build: {
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 1200,
    license: { fileName: "licenses.txt" },
    modulePreload: false,
    reportCompressedSize: false,
    rolldownOptions: {
      onwarn: (warning, warn) => warning.code === "MODULE_LEVEL_DIRECTIVE" || warn(warning),
      output: {
        entryFileNames: "console.js",
        assetFileNames: ({ names }) => (names[0]?.endsWith(".woff2") ? "inter.woff2" : "console[extname]"),
      },
    },
  },
  server: {
    host: "127.0.0.1",
    proxy: { "/api": { target: process.env.FRESHET_URL ?? "http://127.0.0.1:6876", ws: true } },
  },
  test: { fileParallelism: false, testTimeout: 90_000, hookTimeout: 90_000, expect: { poll: { timeout: 60_000 } } },
}));
