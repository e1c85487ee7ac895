/*
 * bitmap.c
 *		Tests vectors against a bitmap, which is how most rows of a join's probe side meet their end.
 *
 * The answers for 64 rows gather in a word, so that there is no branch for each row, and the selection
 * is written only for the rows that stay.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "vector/bitmap.h"
#include "vector/selection.h"
#include "vector/values.h"

void
fuse_bitmap_add(FuseBitmap *bitmap, const FuseVector *vector, const FuseSelection *selection)
{
	uint64 *words = bitmap->words;
	uint64 least = bitmap->least;

	FUSE_EACH_INTEGER(vector, selection, {
		uint64 bit = (uint64) value - least;

		Assert(bit < bitmap->range);
		words[bit / 64] |= UINT64CONST(1) << (bit % 64);
	});
}

/* Inlined for each form of the vector, whose NULLs it ignores. */
static pg_attribute_always_inline void
select_as(FuseBitmap bitmap, FuseVector vector, bool all_rows, FuseSelection *selection)
{
	uint16 *rows = selection->rows;
	int count = selection->count;
	int kept = 0;

	for (int first = 0; first < count; first += 64)
	{
		uint64 found = 0;

		for (int i = Min(first + 64, count) - 1; i >= first; i--)
		{
			uint64 bit =
				(uint64) fuse_row_integer(&vector, all_rows ? i : rows[i]) - (uint64) bitmap.least;

			bit = Min(bit, bitmap.range);
			found = 2 * found + ((bitmap.words[bit / 64] >> (bit % 64)) & 1);
		}
		if (found == PG_UINT64_MAX && kept == first)
			kept += 64;
		else
		{
			for (; found != 0; found &= found - 1)
				rows[kept++] = rows[first + pg_rightmost_one_pos64(found)];
		}
	}
	selection->count = kept;
}

static pg_attribute_always_inline void
select_of(FuseRep rep, const FuseBitmap *bitmap, const FuseVector *vector, FuseSelection *selection)
{
	FuseVector plain = {.rep = rep, .values = vector->values};
	FuseVector coded = {.rep = rep, .values = vector->values, .codes = vector->codes};
	bool all_rows = selection->count == vector->count;

	if (coded.codes == NULL && all_rows)
		select_as(*bitmap, plain, true, selection);
	else if (coded.codes == NULL)
		select_as(*bitmap, plain, false, selection);
	else if (all_rows)
		select_as(*bitmap, coded, true, selection);
	else
		select_as(*bitmap, coded, false, selection);
}

void
fuse_bitmap_select(const FuseBitmap *bitmap, const FuseVector *vector, FuseSelection *selection)
{
	if (vector->rep == FUSE_REP_INT32)
		select_of(FUSE_REP_INT32, bitmap, vector, selection);
	else
		select_of(FUSE_REP_INT64, bitmap, vector, selection);
	if (vector->nulls != NULL)
		fuse_selection_keep_flagged(selection, vector->nulls, false);
}
