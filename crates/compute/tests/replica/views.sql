SELECT a + 1, n FROM r WHERE b > 1
SELECT 1, 2 UNION ALL SELECT a, b FROM s
SELECT a, 12 / b FROM r WHERE a = 1
SELECT r.a, s.b, s.n FROM r JOIN s ON r.a = s.a
SELECT r.b, x.c FROM r JOIN (SELECT a, count(*) c FROM s GROUP BY a) x ON r.a = x.a
SELECT x.c, r.b FROM (SELECT b + 1 a, a c FROM s) x JOIN r ON r.a = x.a
SELECT x.a, y.b FROM r x JOIN r y ON x.b = y.a
SELECT r.a, s.a FROM r, s WHERE r.b < s.b
SELECT r.a, 6 / (r.b - s.b) FROM r JOIN s ON r.a = s.a WHERE r.a = 2
SELECT r.a, s.a, t.b FROM r JOIN s ON r.b = s.a JOIN t ON s.b = t.a
SELECT x.a, z.b FROM r x JOIN r y ON x.b = y.a JOIN r z ON y.b = z.a
SELECT r.a, count(*), sum(t.n) FROM r JOIN s ON r.b = s.a JOIN t ON r.a = t.a GROUP BY r.a
SELECT r.a, s.b FROM r LEFT JOIN s ON r.a = s.a AND s.b > 1
SELECT r.a, s.a FROM r FULL JOIN s ON r.b = s.b
SELECT a, b FROM r WHERE b NOT IN (SELECT b FROM s WHERE s.a = r.a)
SELECT a, (SELECT b FROM s WHERE s.a = r.a AND b = 1) FROM r WHERE a = 3
SELECT count(*), sum(a), min(n), max(b) FROM r WHERE a > 2
SELECT a, count(b), avg(n), min(b), max(n), bool_or(b > 2), sum(b) FILTER (WHERE n > 1) FROM r GROUP BY a
SELECT n, count(*) FROM r GROUP BY n
SELECT a, count(DISTINCT b), sum(DISTINCT n), sum(b), min(DISTINCT b) FROM r GROUP BY a
SELECT count(DISTINCT a) FROM s WHERE b = 1
SELECT a, array_agg(b ORDER BY b DESC), string_agg(DISTINCT b::text, ',') FROM r GROUP BY a
SELECT c, count(*) FROM (SELECT count(*) c FROM r GROUP BY a) x GROUP BY c
SELECT a, sum(10 / b) FROM r WHERE a = 1 GROUP BY a
SELECT DISTINCT n, a FROM r
SELECT a, b FROM r ORDER BY b DESC, a LIMIT 3 OFFSET 1
SELECT a, b FROM r ORDER BY a NULLS FIRST, b OFFSET 2
SELECT DISTINCT ON (a) a, b FROM r ORDER BY a, b DESC
SELECT r.a, x.b FROM r, LATERAL (SELECT b FROM s WHERE s.a = r.a ORDER BY b LIMIT r.b) x
SELECT a, b, rank() OVER w, sum(b) OVER w FROM r WINDOW w AS (PARTITION BY a ORDER BY b)
SELECT a, n, lag(n) OVER w, lead(b, 2, -1) OVER w FROM r WINDOW w AS (ORDER BY n DESC)
SELECT a, lag(a) OVER (), count(*) OVER (ROWS 1 PRECEDING) FROM (SELECT r.a FROM r, s) x
SELECT a, b, sum(n) OVER w, min(n) OVER w, array_agg(b) OVER w FROM r WINDOW w AS (PARTITION BY a % 2 ORDER BY b NULLS FIRST ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE TIES)
SELECT b, first_value(a) OVER w, last_value(a) OVER w, nth_value(a, 2) OVER w FROM s WINDOW w AS (ORDER BY b ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING)
SELECT a, sum(12 / (a + b - 3)) OVER (ORDER BY a ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM t
SELECT a, sum(12 / (a + b - 3)) OVER (ORDER BY a RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) FROM t
SELECT r.a, r.b, s.b FROM r LEFT JOIN s ON r.a % 2 = s.a % 2 AND r.b BETWEEN s.b - 1 AND s.a
SELECT a, b FROM r EXCEPT ALL SELECT a, b FROM s
SELECT a FROM r INTERSECT SELECT b FROM s
SELECT a, g FROM r, generate_series(a, b) g
SELECT g FROM r, generate_series(1, 4, b) g WHERE a = 2
WITH x AS (SELECT a FROM r UNION ALL SELECT b FROM s) SELECT p.a, count(*) FROM x p JOIN x q ON p.a = q.a + 1 GROUP BY 1
WITH RECURSIVE p AS (SELECT a, b FROM r UNION SELECT p.a, r.b FROM p JOIN r ON p.b = r.a) SELECT * FROM p
WITH RECURSIVE p AS (SELECT a FROM s WHERE b = 1 UNION SELECT r.b FROM r JOIN p ON r.a = p.a) SELECT count(*), max(a) FROM p
WITH RECURSIVE p AS (SELECT a, 0 d FROM s UNION ALL SELECT b, d + 1 FROM p JOIN r USING (a) WHERE d < 3) SELECT * FROM p
WITH RECURSIVE p AS (SELECT max(a) a FROM s UNION SELECT r.b FROM p LEFT JOIN r ON r.a = p.a) SELECT * FROM p
WITH RECURSIVE p AS (SELECT a FROM s UNION SELECT (SELECT min(b) FROM r WHERE r.a > p.a) FROM p) SELECT * FROM p
WITH RECURSIVE p AS (SELECT a FROM s UNION SELECT g FROM p, generate_series(a - 2, a) g WHERE g % 2 = 0 AND g > -5), q AS (SELECT a FROM p UNION SELECT b FROM q JOIN t USING (a)) SELECT * FROM q
SELECT a, b FROM r WHERE mz_now() >= 1000 + a * 4 AND mz_now() < 1012 + b * 5
SELECT a, count(*) FROM r WHERE mz_now() <= 1010 + n * 7 GROUP BY a
WITH RECURSIVE p AS (SELECT a FROM s UNION SELECT q.b FROM p JOIN (WITH RECURSIVE q AS (SELECT a, b FROM t UNION SELECT q.a, r.b FROM q JOIN r ON r.a = q.b) TABLE q) q USING (a)) TABLE p
