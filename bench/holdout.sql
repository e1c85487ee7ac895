-- Ten more queries of the kinds in queries.sql, to show how far its figures carry. Never tune on them.
/* count_mixed_filter */ SELECT count(*), count(phrase) FROM events WHERE duration_ms > 30000 OR (device = 'tv' AND score < 20);
/* spread_by_status */ SELECT status, min(bytes_sent), max(duration_ms), stddev_samp(duration_ms) FROM events GROUP BY status ORDER BY 1;
/* group_by_hour */ SELECT extract(hour FROM happened_at) AS hour, device, sum(bytes_sent) FROM events WHERE NOT is_bot GROUP BY 1, 2 ORDER BY 1, 2;
/* group_many_uuids */ SELECT visit_id, sum(duration_ms) FROM events GROUP BY visit_id HAVING count(*) > 7 ORDER BY 2 DESC, 1 LIMIT 10;
/* group_many_pairs */ SELECT customer_id, carrier, sum(price * quantity) FROM sales GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10;
/* distinct_by_year */ SELECT extract(year FROM shipped_on) AS year, count(DISTINCT product_id), avg(discount) FROM sales GROUP BY 1 ORDER BY 1;
/* like_and_length */ SELECT outcome, count(*), avg(length(note)) FROM sales WHERE note LIKE 'ref a%f%' GROUP BY outcome ORDER BY 1;
/* dearest_sales */ SELECT * FROM sales WHERE carrier <> 'air' AND shipped_on >= date '2024-01-01' ORDER BY price DESC, sale_id LIMIT 25;
/* price_bands */ SELECT CASE WHEN price < 100 THEN 'low' WHEN price < 5000 THEN 'middle' ELSE 'high' END AS band, count(*), sum(price * tax) FROM sales GROUP BY 1 ORDER BY 1;
/* join_by_region */ SELECT c.region_id, s.outcome, count(*), sum(s.price * (1 - s.discount)) FROM sales s JOIN customers c USING (customer_id) WHERE c.segment IN ('trade', 'export') GROUP BY 1, 2 ORDER BY 1, 2;
