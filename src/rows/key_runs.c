/*
 * key_runs.c
 *		Rows come in runs if their table is clustered by the keys, or if a join has repeated them.
 *
 * It does no harm to end a run too early.  So we compare only what is at hand: codes, the bits of numbers,
 * and the addresses of bytes.
 */
#include "postgres.h"

#include "rows/key_runs.h"

#define SAMPLE_ROWS 64

/* Flags the rows whose element of an array isn't that of the row before.  "width" is a constant. */
static pg_attribute_always_inline void
flag_changes(const char *array, Size stride, Size width, const uint16 *rows, int count,
			 uint8 *restrict is_head)
{
	if (rows[count - 1] == count - 1)
		for (Size i = 1; i < count; i++)
			is_head[i] |= memcmp(array + i * stride, array + (i - 1) * stride, width) != 0;
	else
		for (Size i = 1; i < count; i++)
			is_head[i] |=
				memcmp(array + rows[i] * stride, array + rows[i - 1] * stride, width) != 0;
}

static void
flag_key(const FuseVector *key, const uint16 *rows, int count, uint8 *is_head)
{
	const char *array = key->codes != NULL ? (const void *) key->codes : key->values;
	Size width = key->codes != NULL ? sizeof(uint32) : fuse_rep_width(key->rep);

	if (width == sizeof(uint8))
		flag_changes(array, sizeof(uint8), sizeof(uint8), rows, count, is_head);
	else if (width == sizeof(uint32))
		flag_changes(array, sizeof(uint32), sizeof(uint32), rows, count, is_head);
	else if (width == sizeof(uint64))
		flag_changes(array, sizeof(uint64), sizeof(uint64), rows, count, is_head);
	else if (key->rep == FUSE_REP_BYTES)
		flag_changes(array, sizeof(FuseBytes), offsetof(FuseBytes, len) + sizeof(uint32), rows,
					 count, is_head);
	else
		flag_changes(array, sizeof(int128), sizeof(int128), rows, count, is_head);
	if (key->nulls != NULL)
		flag_changes((const char *) key->nulls, 1, 1, rows, count, is_head);
}

/* Finds the runs among the first "count" rows. */
static void
find_heads(FuseKeyRuns *runs, const FuseVector *const *keys, int nkeys, const uint16 *rows,
		   int count)
{
	int heads = 0;

	memset(runs->is_head, 0, count);
	runs->is_head[0] = 1;
	for (int i = 0; i < nkeys; i++)
		flag_key(keys[i], rows, count, runs->is_head);
	for (int i = 0; i < count; i++)
	{
		runs->heads.rows[heads] = rows[i];
		heads += runs->is_head[i];
	}
	runs->heads.count = heads;
}

bool
fuse_key_runs_find(FuseKeyRuns *runs, const FuseVector *const *keys, int nkeys,
				   const FuseSelection *selection)
{
	if (selection->count < SAMPLE_ROWS)
		return false;
	find_heads(runs, keys, nkeys, selection->rows, SAMPLE_ROWS);
	if (runs->heads.count > SAMPLE_ROWS * 2 / 3)
		return false;
	find_heads(runs, keys, nkeys, selection->rows, selection->count);
	return true;
}

void
fuse_key_runs_spread(const FuseKeyRuns *runs, const uint32 *found, const FuseSelection *selection,
					 uint32 *groups)
{
	int count = selection->count;

	for (int i = 0, run = -1; i < count; i++)
	{
		run += runs->is_head[i];
		groups[selection->rows[i]] = found[run];
	}
}
