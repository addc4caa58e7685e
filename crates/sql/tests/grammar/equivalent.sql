-- Each line holds spellings, between " == ", that must give the same tree.

-- Precedence
SELECT 1 + 2 * 3 ^ 4 == SELECT 1 + (2 * (3 ^ 4))
SELECT 1 - 2 - 3, 2 ^ 3 ^ 2 == SELECT (1 - 2) - 3, (2 ^ 3) ^ 2
SELECT -a ^ 2, -1::int, - -2 == SELECT (-a) ^ 2, -(1::int), 2
SELECT a OR b AND NOT c = d == SELECT a OR (b AND (NOT (c = d)))
SELECT a AND b AND c == SELECT (a AND b) AND c
SELECT a = b IS NULL IS TRUE == SELECT ((a = b) IS NULL) IS TRUE
SELECT a IS NULL = b == SELECT (a IS NULL) = b
SELECT a || b + c LIKE d || e = f == SELECT ((a || (b + c)) LIKE (d || e)) = f
SELECT a BETWEEN b + 1 AND c AND d == SELECT (a BETWEEN (b + 1) AND c) AND d
SELECT a IS DISTINCT FROM b = c OR d == SELECT (a IS DISTINCT FROM (b = c)) OR d
SELECT a + b AT TIME ZONE 'z' * 2 == SELECT a + (timezone('z', b) * 2)
SELECT ~a + b, j -> 'a' ->> 'b' == SELECT ~(a + b), (j -> 'a') ->> 'b'
SELECT a<-1, a*+-b, a@-b == SELECT a < (-1), a * (+(-b)), a @- b
SELECT a || b COLLATE "C" == SELECT a || (b COLLATE "C")

-- Other spellings of operators and calls
SELECT a != b, a ISNULL, a NOTNULL == SELECT a <> b, a IS NULL, a IS NOT NULL
SELECT a LIKE b, a NOT ILIKE b, a OPERATOR(pg_catalog.~) b == SELECT a ~~ b, a !~~* b, a ~ b
SELECT a LIKE b ESCAPE c, a NOT SIMILAR TO b == SELECT a ~~ like_escape(b, c), a !~ similar_to_escape(b)
SELECT a NOT LIKE ALL (b) == SELECT a !~~ ALL (b)
SELECT a IN (SELECT 1) == SELECT a IN ((SELECT 1)) == SELECT a = SOME (SELECT 1)
SELECT a NOT IN (VALUES (1)) == SELECT NOT a = ANY (VALUES (1))
SELECT extract(YEAR FROM a), position(a IN b) == SELECT "extract"('year', a), "position"(b, a)
SELECT substring(a FROM 2 FOR 3) == SELECT substring(a FOR 3 FROM 2) == SELECT substring(a, 2, 3)
SELECT substring(a FOR 3) == SELECT "substring"(a, 1, 3)
SELECT trim(a), trim(LEADING 'x' FROM a), trim(TRAILING FROM a) == SELECT btrim(a), ltrim(a, 'x'), rtrim(a)
SELECT overlay(a PLACING b FROM 1 FOR 2) == SELECT "overlay"(a, b, 1, 2)
SELECT (a, b) OVERLAPS (c, d), current_date == SELECT "overlaps"(a, b, c, d), "current_date"()
SELECT ARRAY[[1], [2]], (a, b) == SELECT ARRAY[ARRAY[1], ARRAY[2]], ROW(a, b)
SELECT sum(ALL a) OVER (ROWS 1 PRECEDING) == SELECT sum(a) OVER (ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)

-- Literals, names and types
SELECT 'it''s' == SELECT E'it\'s' == SELECT $$it's$$ == SELECT $A$it's$A$ == SELECT e'\151t''\x73'
SELECT 'é😀' == SELECT E'\u00e9\ud83d\ude00' == SELECT E'\xc3\xa9\U0001F600'
SELECT /* a /* nested */ comment */ Ab AS SELECT == SELECT "ab" "select" -- the end
SELECT date '2020-01-01' == SELECT '2020-01-01'::date == SELECT CAST('2020-01-01' AS date)
SELECT timestamp(3) WITH TIME ZONE 'x', char 'ab' == SELECT 'x'::timestamptz(3), 'ab'::bpchar
SELECT interval '90' DAY, interval '1 2' DAY TO HOUR == SELECT '90'::interval day, '1 2'::interval day to hour
SELECT a::integer, a::float(10), a::double precision, a::dec(3, -1) == SELECT a::int4, a::float4, a::float8, a::numeric(3, -1)
SELECT a::char, a::character varying(2)[3][], a::bigint ARRAY == SELECT a::bpchar(1), a::varchar(2)[], a::int8[]
SELECT time, interval, position, values == SELECT "time", "interval", "position", "values"

-- Queries
TABLE t == SELECT * FROM t == ((SELECT ALL * FROM ONLY t))
(SELECT a FROM t) ORDER BY a LIMIT 1 == SELECT a FROM t ORDER BY a ASC NULLS LAST FETCH FIRST ROW ONLY
SELECT a ORDER BY a DESC OFFSET 1 ROWS LIMIT ALL == SELECT a ORDER BY a USING > NULLS FIRST LIMIT NULL OFFSET 1
TABLE a UNION TABLE b INTERSECT TABLE c EXCEPT TABLE d == (TABLE a UNION (TABLE b INTERSECT TABLE c)) EXCEPT TABLE d
TABLE a UNION TABLE b LIMIT 1 == (TABLE a UNION DISTINCT TABLE b) LIMIT 1
SELECT ((SELECT 1) UNION (SELECT 2)) == SELECT (SELECT 1 UNION SELECT 2)
SELECT * FROM (((SELECT 1)) LIMIT 1) s == SELECT * FROM (SELECT 1 LIMIT 1) AS s
SELECT * FROM a JOIN b ON x LEFT JOIN c USING (k) == SELECT * FROM ((a INNER JOIN b ON x) LEFT OUTER JOIN c USING (k))
SELECT * FROM a JOIN b JOIN c ON x ON y == SELECT * FROM a JOIN (b JOIN c ON x) ON y
SELECT * FROM a CROSS JOIN b NATURAL JOIN c == SELECT * FROM (a CROSS JOIN b) NATURAL INNER JOIN c
SELECT * FROM s.f(1) WITH ORDINALITY x (a, n) == SELECT * FROM LATERAL ROWS FROM (s.f(1)) WITH ORDINALITY AS x (a, n)
WITH w AS MATERIALIZED (TABLE t) TABLE w == WITH w AS (TABLE t) (TABLE w)
SELECT FROM t GROUP BY (a), ROLLUP (a, (b, c)), GROUPING SETS ((), a) == SELECT FROM t GROUP BY ALL a, ROLLUP ((a), (b, c)), GROUPING SETS ((), (a))

-- Writes
INSERT INTO t (SELECT 1) ON CONFLICT DO NOTHING RETURNING a b == INSERT INTO t SELECT 1 ON CONFLICT DO NOTHING RETURNING a AS b
UPDATE t u SET (a, b) = (1, DEFAULT) FROM v == UPDATE t AS u SET a = 1, b = DEFAULT FROM v
TRUNCATE a, b == TRUNCATE TABLE a, b CONTINUE IDENTITY RESTRICT
COPY t FROM STDIN CSV HEADER NULL AS 'x' FORCE NOT NULL a, b == COPY t FROM STDIN WITH (FORMAT csv, HEADER, NULL 'x', FORCE_NOT_NULL (a, b))
COPY t (a, b) TO STDOUT WITH BINARY == COPY (SELECT a, b FROM t) TO STDOUT (FORMAT 'binary')

-- Definitions
CREATE TABLE t (a int PRIMARY KEY, b int CONSTRAINT c CHECK (b > 0)) == CREATE TABLE t (a int, PRIMARY KEY (a), b int NULL, CONSTRAINT c CHECK (b > 0))
CREATE TABLE t (a int DEFAULT 1 + 1 NOT NULL) == CREATE TABLE t (a int NOT NULL DEFAULT (1 + 1))
CREATE TABLE t (a int GENERATED ALWAYS AS IDENTITY (START 5)) == CREATE TABLE t (a int GENERATED ALWAYS AS IDENTITY (START WITH 5))
CREATE TABLE t (a) AS VALUES (1) == CREATE TABLE t (a) AS VALUES (1) WITH DATA
CREATE INDEX IN CLUSTER default ON t (a, (b + 1) DESC) == CREATE INDEX IN CLUSTER "default" ON t USING btree (a ASC, b + 1 DESC NULLS FIRST)
CREATE CLUSTER c SIZE '1cc', REPLICATION FACTOR 2 == CREATE CLUSTER c (SIZE = '1cc', REPLICATION FACTOR = 2)
CREATE CLUSTER REPLICA default.r SIZE = '1cc' == CREATE CLUSTER REPLICA "default".r (SIZE '1cc')
ALTER CLUSTER default SET (SIZE '1cc') WITH (WAIT UNTIL READY (TIMEOUT '1m', ON TIMEOUT 'commit')) == ALTER CLUSTER "default" SET (SIZE = '1cc') WITH (WAIT UNTIL READY (TIMEOUT = '1m', ON TIMEOUT = 'commit'))
ALTER TABLE t ADD a int, ADD b text == ALTER TABLE ONLY t ADD COLUMN a int, ADD COLUMN b text
ALTER TABLE t RENAME a TO b == ALTER TABLE t RENAME COLUMN a TO b
ALTER SYSTEM RESET a == ALTER SYSTEM SET a TO DEFAULT
DROP MATERIALIZED VIEW IF EXISTS a, s.b == DROP MATERIALIZED VIEW IF EXISTS a, s.b RESTRICT

-- Sessions
BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY == BEGIN WORK READ ONLY, ISOLATION LEVEL SERIALIZABLE, DEFERRABLE
END; ABORT; ROLLBACK TO s; RELEASE s == ;COMMIT WORK;; ROLLBACK; ROLLBACK TO SAVEPOINT s; RELEASE SAVEPOINT s;
SET TIME ZONE 'UTC' == SET SESSION "TimeZone" TO 'UTC'
SET TIME ZONE LOCAL == SET timezone = DEFAULT
SET CLUSTER = default == SET cluster TO 'default'
SET search_path = '$user', Public == SET search_path TO "$user", 'public'
SET LOCAL a.b = -1 == SET LOCAL a.b TO '-1'
SHOW TRANSACTION ISOLATION LEVEL == SHOW transaction_isolation
SHOW MATERIALIZED VIEWS IN s IN CLUSTER c LIKE 'a%' == SHOW MATERIALIZED VIEWS FROM s IN CLUSTER c LIKE 'a%'
DECLARE c CURSOR FOR SUBSCRIBE v WITH (SNAPSHOT false, PROGRESS) AS OF 1 UP TO 2 == DECLARE c NO SCROLL CURSOR WITHOUT HOLD FOR SUBSCRIBE TO v WITH (SNAPSHOT = false, PROGRESS) AS OF 1 UP TO 2
FETCH c == FETCH NEXT FROM c == FETCH FORWARD 1 IN c
FETCH ALL c WITH (timeout = '1s') == FETCH FORWARD ALL FROM c WITH (TIMEOUT '1s')
EXPLAIN ANALYZE SELECT 1 == EXPLAIN (ANALYZE, COSTS OFF) (SELECT 1)
EXPLAIN PHYSICAL PLAN FOR INDEX i == EXPLAIN PHYSICAL INDEX i
