-- Seeds from a table with some history.  Their first letters are those of manifest.c.
DO $$
BEGIN
    EXECUTE format('CREATE TABLE made (LIKE sample) USING fuse WITH (row_per_block = 200,
                    storage_uri = %L)', 'file://' || current_setting('fuzz.seeds') || '-objects/');
END $$;

SET fuse.journal_size = 0;
CREATE STREAM changes ON TABLE made;

INSERT INTO made SELECT * FROM sample_row(1);
INSERT INTO made (a, d) VALUES ('two commands', NULL);

INSERT INTO made SELECT row.* FROM generate_series(1, 400) x, sample_row(x) row;

UPDATE made SET b = NOT b WHERE c = 7 AND d < 500;
DELETE FROM made WHERE c BETWEEN 20 AND 30;

ALTER TABLE made CLUSTER BY (d, a);

INSERT INTO made SELECT row.* FROM generate_series(1, 150) x, sample_row(x) row;

SELECT seed('s' || int8send(first_position) || int8send(last_position) || int4send(block_count) || payload)
FROM fuse.segment;
SELECT seed('d' || int8send(first_position) || int8send(last_position) || int4send(block_count) || payload)
FROM fuse.deletion;
SELECT seed('p' || offset_point), seed('p' || offset_point || '\x01000000000000000200000000000000')
FROM fuse.stream;
SELECT seed('i' || pg_read_binary_file(substr(fuse.share_snapshot('made', snapshot_id), 8))),
       seed(('mat snapshot ' || snapshot_id)::bytea)
FROM fuse_snapshot('made');
SELECT seed('l' || pg_read_binary_file('fuse_objects/' || name))
FROM pg_ls_dir('fuse_objects') name WHERE name <> 'token';
SELECT seed('q' || uuid_send(last_query_id()));
SELECT seed(input::bytea) FROM (VALUES
    ('mbefore timestamp 2024-01-31 12:00:00+01'),
    ('mat statement ' || last_query_id()),
    ('mat stream public.changes'),
    ('us3://bucket/a/b'),
    ('ufile:///a/b/'),
    ('x<IsTruncated>true</IsTruncated><NextContinuationToken>a+b</NextContinuationToken><Contents>'
     '<Key>p/a&amp;&#233;&#x20AC;</Key><Size>12</Size>'
     '<LastModified>2024-01-31T12:00:00.000Z</LastModified></Contents>')) AS texts (input);

-- manifest.c answers in its place.
CREATE SERVER lake FOREIGN DATA WRAPPER fuse_s3
    OPTIONS (endpoint 'http://127.0.0.1:1', region 'none', covers 's3://bucket/');
CREATE USER MAPPING FOR CURRENT_USER SERVER lake OPTIONS (access_key_id 'a', secret_access_key 'b');
