SELECT count(*) FROM t WHERE weight > 1; -- dimensions: [day, region, store, product, weight]
SELECT customer, count(*) FROM t GROUP BY 1; -- 'customer' is not a dimension
SELECT 1 AS weight, count(*) FROM t WHERE weight > 0; -- 'weight' is not a dimension
SELECT count(*) FROM (SELECT * FROM t WHERE quantity > 1); -- 'quantity' is not a dimension
SELECT count(*) FILTER (price > 1) FROM t; -- 'price' is not a dimension
SELECT sum(CASE WHEN price > 1 THEN price END) FROM t; -- has no measure
SELECT sum(weight) FROM t; -- sum_weight: sum(weight)
SELECT sum(DISTINCT price) FROM t; -- cannot be rolled up
SELECT median(price) FROM t; -- approx_quantile(price, 0.5)
SELECT median(store) FROM t; -- has no measure
SELECT geomean(store) FROM t; -- cannot be rolled up
SELECT list(region) FROM t; -- cannot be rolled up
SELECT stddev(store) FROM t; -- stddev_store: stddev(store)
SELECT store.sum() FROM t; -- 
SELECT * FROM t; -- source rows
SELECT region FROM t LIMIT 3; -- source rows
SELECT count(*) OVER () FROM t; -- source rows
SELECT count(*) FROM (SELECT * FROM t LIMIT 5); -- source rows
SELECT count(*) FROM ((SELECT * FROM t) LIMIT 5); -- source rows
SELECT count(*) FROM (SELECT unnest([1, 2]), region FROM t); -- source rows
SELECT count(*) FROM (SELECT region FROM t UNION ALL SELECT region FROM t); -- source rows
SELECT DISTINCT ON (region) store FROM t; -- source rows
SELECT count(DISTINCT t) FROM t; -- source rows
SELECT count(*) FROM t a JOIN t b USING (store); -- joined only to its lookups
SELECT count(*) FROM t, range(3); -- joined only to its lookups
SELECT count(*) FROM range(3), t; -- cannot be read by itself
SELECT count(*) FROM t USING SAMPLE 10; -- not supported
SELECT count(*) FROM t TABLESAMPLE 10%; -- not supported
SELECT max(COLUMNS('pr.*')) FROM t; -- not supported
SELECT count(*) FROM t WHERE random() < 0.5; -- differs for each source row
SELECT count(*) FROM (SELECT random() AS r FROM t) GROUP BY r; -- differs for each source row
SELECT count(*) FROM t WHERE EXISTS (SELECT 1 WHERE weight > 50); -- weight
SELECT count(*) FROM sales; -- there is no table 'sales'
SELECT regoin FROM t GROUP BY 1; -- region
SELEC 1; -- syntax error
SELECT * FROM read_csv('answered.sql'); -- only its cube
SELECT * FROM 'answered.sql'; -- there is no table
SELECT count(*) FROM query_table('t'); -- only its cube
SELECT * FROM duckdb_settings(); -- only its cube
COPY (SELECT 1) TO 'out.csv'; -- one SELECT
SELECT 1; SELECT 2; -- one SELECT
INSTALL httpfs; -- one SELECT
SET enable_external_access = true; -- one SELECT
DESCRIBE t; -- one SELECT
PRAGMA version; -- one SELECT
SELECT max(store) FROM (SELECT store + 1 AS store FROM t WHERE EXISTS (SELECT 1 WHERE store > 3)); -- table.column
SELECT count(*), (SELECT sum(store)) FROM t; -- Move it out of the subquery
SELECT region FROM t GROUP BY 1 HAVING EXISTS (SELECT 1 WHERE count(t.region) > 2); -- Move it out of the subquery
SELECT count(*) FROM (SELECT (SELECT sum(t.store)) FROM t); -- Move it out of the subquery
SELECT min(store, 2) FROM t; -- cannot be rolled up
SELECT avg(day) FROM t; -- has no measure
SELECT sum(list_sum([store FOR store IN [5]])) FROM t; -- not supported
SELECT max(struct_pack(region, store)) FROM t; -- not supported
SELECT DISTINCT * FROM (SELECT region, region FROM t); -- two columns named
SELECT region FROM t EXCEPT ALL SELECT 'north'; -- source rows
