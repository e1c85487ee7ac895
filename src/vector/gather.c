/*
 * gather.c
 *		Where rows repeat or change their order, a selection won't do, and their values are copied.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "vector/gather.h"
#include "vector/values.h"

FuseGatherSpace *
fuse_gather_space_create(MemoryContext context)
{
	return MemoryContextAllocZero(context, sizeof(FuseGatherSpace));
}

void *
fuse_gather_values(FuseGatherSpace *space, FuseRep rep)
{
	if (space->width < fuse_rep_width(rep))
	{
		if (space->values != NULL)
			pfree(space->values);
		space->width = fuse_rep_width(rep);
		space->values = MemoryContextAllocZero(GetMemoryChunkContext(space),
											   (Size) FUSE_BATCH_ROWS * space->width);
	}
	return space->values;
}

/* "width" is a constant. */
static pg_attribute_always_inline void
copy_as(char *restrict to, const FuseVector *from, const uint16 *rows, int count, Size width)
{
	const char *values = from->values;
	const uint32 *codes = from->codes;

	if (codes != NULL)
		for (int i = 0; i < count; i++)
			memcpy(to + i * width, values + codes[rows[i]] * width, width);
	else
		for (int i = 0; i < count; i++)
			memcpy(to + i * width, values + rows[i] * width, width);
}

void
fuse_gather_copy(void *to, const FuseVector *from, const uint16 *rows, int count)
{
	Size width = fuse_rep_width(from->rep);

	StaticAssertStmt(sizeof(FuseBytes) == sizeof(int128), "there are four widths");
	if (width == sizeof(uint8))
		copy_as(to, from, rows, count, sizeof(uint8));
	else if (width == sizeof(int32))
		copy_as(to, from, rows, count, sizeof(int32));
	else if (width == sizeof(int64))
		copy_as(to, from, rows, count, sizeof(int64));
	else
		copy_as(to, from, rows, count, sizeof(int128));
}

/* Picks the listed rows' bytes out of an array that may be NULL. */
static const uint8 *
gather_flags(const uint8 *from, const uint16 *rows, int count, uint8 *restrict to)
{
	if (from == NULL)
		return NULL;
	for (int i = 0; i < count; i++)
		to[i] = from[rows[i]];
	return to;
}

FuseVector
fuse_gather(const FuseVector *from, const uint16 *rows, int count, FuseGatherSpace *space)
{
	FuseVector to = *from;

	to.count = count;
	to.nulls = gather_flags(from->nulls, rows, count, space->nulls);
	to.display_scales = gather_flags(from->display_scales, rows, count, space->display_scales);
	if (from->codes != NULL)
	{
		for (int i = 0; i < count; i++)
			space->codes[i] = from->codes[rows[i]];
		to.codes = space->codes;
	}
	else
	{
		void *values = fuse_gather_values(space, from->rep);

		fuse_gather_copy(values, from, rows, count);
		to.values = values;
	}
	return to;
}

void
fuse_gather_nulls(FuseRep rep, int count, FuseVector *vector)
{
	static const uint32 codes[FUSE_BATCH_ROWS] = {0};
	static const int128 zero = 0;
	static const FuseBytes no_bytes = {fuse_zero_bytes, 0};
	static uint8 nulls[FUSE_BATCH_ROWS];

	if (nulls[0] == 0)
		memset(nulls, 1, sizeof(nulls));
	*vector = (FuseVector){.rep = rep,
						   .count = count,
						   .nulls = nulls,
						   .values = rep == FUSE_REP_BYTES ? (const void *) &no_bytes : &zero,
						   .codes = codes,
						   .dictionary_size = 1,
						   .dictionary_id = fuse_dictionary_new_id()};
}
