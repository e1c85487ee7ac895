-- Everyday ELT and dashboard queries on TPC-H's tables. Each returns few rows, so that the client's time doesn't count.
/* latest_order */ SELECT count(*), sum(o_totalprice) FROM (SELECT o_totalprice, row_number() OVER (PARTITION BY o_custkey ORDER BY o_orderdate DESC, o_orderkey) AS n FROM orders) s WHERE n = 1;
/* distinct_on */ SELECT count(*), sum(l_extendedprice) FROM (SELECT DISTINCT ON (l_orderkey) l_orderkey, l_extendedprice FROM lineitem ORDER BY l_orderkey, l_shipdate DESC, l_linenumber) s;
/* running_total */ SELECT max(total), sum(total) FROM (SELECT sum(o_totalprice) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey) AS total FROM orders) s;
/* order_gaps */ SELECT gap / 100 AS hundreds, count(*) FROM (SELECT o_orderdate - lag(o_orderdate) OVER (PARTITION BY o_custkey ORDER BY o_orderdate, o_orderkey) AS gap FROM orders) s WHERE gap IS NOT NULL GROUP BY 1 ORDER BY 1;
/* moving_average */ SELECT round(max(average), 2) FROM (SELECT avg(o_totalprice) OVER (PARTITION BY o_clerk ORDER BY o_orderkey ROWS BETWEEN 6 PRECEDING AND CURRENT ROW) AS average FROM orders) s;
/* share_of_order */ SELECT count(*) FROM (SELECT l_extendedprice, sum(l_extendedprice) OVER (PARTITION BY l_orderkey) AS total FROM lineitem) s WHERE l_extendedprice * 2 > total;
/* rollup */ SELECT l_returnflag, l_shipmode, extract(year FROM l_shipdate) AS year, sum(l_extendedprice), count(*) FROM lineitem GROUP BY ROLLUP (1, 2, 3) ORDER BY 1, 2, 3;
/* cube */ SELECT o_orderstatus, o_orderpriority, c_mktsegment, grouping(o_orderstatus, o_orderpriority, c_mktsegment), avg(o_totalprice) FROM orders JOIN customer ON c_custkey = o_custkey GROUP BY CUBE (1, 2, 3) ORDER BY 1, 2, 3;
/* percentiles */ SELECT l_shipmode, percentile_disc(0.5) WITHIN GROUP (ORDER BY l_extendedprice), percentile_cont(0.95) WITHIN GROUP (ORDER BY l_receiptdate - l_shipdate) FROM lineitem GROUP BY 1 ORDER BY 1;
/* correlation */ SELECT l_returnflag, corr(l_quantity, l_extendedprice), regr_slope(l_extendedprice, l_quantity), stddev(l_discount) FROM lineitem GROUP BY 1 ORDER BY 1;
/* collect */ SELECT max(length(modes)), count(*) FROM (SELECT string_agg(l_shipmode, ',' ORDER BY l_linenumber) AS modes FROM lineitem GROUP BY l_orderkey) s;
/* except */ SELECT count(*) FROM (SELECT o_custkey FROM orders WHERE o_orderdate < '1995-01-01' EXCEPT SELECT o_custkey FROM orders WHERE o_orderdate >= '1998-01-01') s;
/* union */ SELECT count(*) FROM (SELECT l_partkey, l_suppkey FROM lineitem WHERE l_shipmode = 'AIR' UNION SELECT ps_partkey, ps_suppkey FROM partsupp WHERE ps_availqty < 1000) s;
/* deep_page */ SELECT o_orderkey, o_totalprice, o_comment FROM orders ORDER BY o_totalprice, o_orderkey OFFSET 1000000 LIMIT 10;
/* per_customer */ SELECT c_mktsegment, sum((SELECT count(*) FROM orders WHERE o_custkey = c_custkey)), max((SELECT max(o_orderdate) FROM orders WHERE o_custkey = c_custkey)) FROM customer GROUP BY 1 ORDER BY 1;
/* reconcile */ SELECT count(*), count(o_orderkey), count(total) FROM (SELECT * FROM orders WHERE o_orderdate < '1997-01-01') o FULL JOIN (SELECT l_orderkey, sum(l_extendedprice) AS total FROM lineitem WHERE l_shipdate > '1993-01-01' GROUP BY 1) l ON l_orderkey = o_orderkey;
