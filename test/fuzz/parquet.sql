-- Seeds from our own writer.  Each has one column of "sample", under the same attribute number.
CREATE PROCEDURE seed_blocks(kept name, options text, rows integer, value text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE made (LIKE sample) USING fuse WITH (%s)', options);
    EXECUTE (SELECT 'ALTER TABLE made ' || string_agg(format('DROP %I', attname), ', ')
             FROM pg_attribute WHERE attrelid = 'made'::regclass AND attnum > 0 AND attname <> kept);
    EXECUTE format('INSERT INTO made SELECT CASE WHEN x %% 11 <> 5 THEN %I END
                    FROM generate_series(1, %s) x, sample_row(%s)', kept, rows, value);
    COMMIT;
    IF options LIKE 'cluster_by%' THEN
        -- This adds the hidden columns of row ids and of positions.
        EXECUTE format('UPDATE made SET %1$I = %1$I', kept);
        COMMIT;
    END IF;
    PERFORM seed(fuse.block_bytes('made', block_location)) FROM fuse_block('made')
        WHERE format = 'parquet';
    DROP TABLE made;
END $$;

DO $$
DECLARE
    kept name;
    codec text;
BEGIN
    FOREACH kept IN ARRAY ARRAY(SELECT attname FROM pg_attribute
                                WHERE attrelid = 'sample'::regclass AND attnum > 0) LOOP
        CALL seed_blocks(kept, 'compression = none', 130, 'x');
        CALL seed_blocks(kept, 'compression = none', 130, 'x % 4');
    END LOOP;
    FOREACH codec IN ARRAY '{lz4, zstd, snappy}'::text[] LOOP
        CALL seed_blocks('a', 'compression = ' || codec, 2100, 'x / 300');
        CALL seed_blocks('g', 'compression = ' || codec, 300, 'x');
    END LOOP;
    CALL seed_blocks('d', 'cluster_by = d', 130, 'x');
    CALL seed_blocks('b', 'cluster_by = b', 2100, 'x / 1000');
END $$;

-- Several row groups.
CREATE TABLE made USING fuse AS SELECT 'x'::text FROM generate_series(1, 140000);

SELECT seed(fuse.block_bytes('made', block_location)) FROM fuse_block('made');
