/*
 * values.c
 *		The values that stand in NULL and undefined rows.
 */
#include "postgres.h"

#include "vector/values.h"

const char fuse_zero_bytes[NAMEDATALEN] = {0};

/* Makes values zero, or empty. */
void
fuse_values_clear(void *values, FuseRep rep, int count)
{
	if (rep != FUSE_REP_BYTES)
		memset(values, 0, (Size) count * fuse_rep_width(rep));
	else
		for (int i = 0; i < count; i++)
			((FuseBytes *) values)[i] = FUSE_NO_BYTES;
}
