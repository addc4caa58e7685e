-- A shop on three clusters: one joins, one aggregates, and one serves.
CREATE CLUSTER enrich SIZE = '25cc';
CREATE CLUSTER transform SIZE = '25cc';
CREATE CLUSTER serving SIZE = '25cc';

CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, region text NOT NULL);
CREATE TABLE products (id int PRIMARY KEY, name text NOT NULL, price numeric(8, 2) NOT NULL);
CREATE TABLE orders (
    id bigserial PRIMARY KEY,
    customer_id int NOT NULL,
    product_id int NOT NULL,
    quantity int NOT NULL CHECK (quantity > 0),
    ordered_at timestamptz NOT NULL DEFAULT now()
);

INSERT INTO customers
SELECT n, 'customer ' || n, (ARRAY['north', 'south', 'east', 'west'])[1 + n % 4] FROM generate_series(1, 100) n;
INSERT INTO products SELECT n, 'product ' || n, 2.50 * n FROM generate_series(1, 20) n;
INSERT INTO orders (customer_id, product_id, quantity)
SELECT 1 + n % 100, 1 + n % 19, 1 + n % 3 FROM generate_series(1, 5000) n;

CREATE MATERIALIZED VIEW sales IN CLUSTER enrich AS
SELECT o.id, o.customer_id, c.region, p.name AS product, o.quantity * p.price AS amount, o.ordered_at
FROM orders o JOIN customers c ON c.id = o.customer_id JOIN products p ON p.id = o.product_id;

CREATE MATERIALIZED VIEW revenue IN CLUSTER transform AS
SELECT customer_id, region, count(*) AS orders, sum(amount) AS revenue FROM sales GROUP BY customer_id, region;

CREATE MATERIALIZED VIEW last_minute IN CLUSTER transform AS
SELECT region, count(*) AS orders, sum(amount) AS revenue
FROM sales WHERE mz_now() < ordered_at + interval '1 minute' GROUP BY region;

CREATE INDEX revenue_by_customer IN CLUSTER serving ON revenue (customer_id);

-- So that the console has a history of sizes to draw within a minute.
ALTER SYSTEM SET arrangement_size_collection_interval = '10s';
