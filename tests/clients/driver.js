// What applications ask of node-postgres. It prints each answer, to be compared with PostgreSQL's.
import { log } from "node:console";
import pg from "pg";

const client = new pg.Client();
await client.connect();
const show = async (...query) => {
  const { command, rowCount, rows } = await client.query(...query);
  log(JSON.stringify({ command, rowCount, rows }));
};

const insert = `INSERT INTO item (name, price, tags, added, "Odd ""Name""") VALUES ($1, $2, $3, $4, $5) RETURNING *`;
for (const name of ["rope", "tent"]) {
  await show({ name: "insert", text: insert, values: [name, 2.5, ["a b", null], new Date(1e12), { a: [1] }] });
}
await show("BEGIN");
await show("UPDATE item SET stock = $1 WHERE id = ANY($2)", [3, [1, 2]]);
await client.query("UPDATE item SET stock = -1").catch(({ code, constraint }) => log(code, constraint));
await show("ROLLBACK");
await show("SELECT count(*), sum(stock), $1::bytea AS b, $2::interval AS i FROM item", [Uint8Array.of(0), "1 day"]);
await client.query("SELECT 1, missing").catch(({ code, position }) => log(code, position));
log((await client.query("SELECT 1 AS a; SELECT 2 AS b")).map(({ rows }) => rows));
await client.end();
