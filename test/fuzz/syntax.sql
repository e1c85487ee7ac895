-- The names that the seeds use most, so that analysis goes on past them.
CREATE TABLE t (a integer, b text, id integer, v text) USING fuse;

CREATE STREAM s ON TABLE t;
