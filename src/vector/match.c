/*
 * match.c
 *		Applies a matcher, which is a test against constants, to the selected rows of a vector.
 *
 * With a dictionary, each entry is tested once, and a memo keeps the answers for later batches.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "vector/match.h"
#include "vector/selection.h"

/* Values that go to a kernel at a time when they have to be gathered first. */
#define GATHER_VALUES 512

/* A memo's entry is 0 or 1 once the kernel has answered. */
#define UNANSWERED 2

typedef void (*GatherFunction)(const void *values, const uint32 *entries, int count, void *dense);

#define DEFINE_GATHER(name, type)                                                                  \
	static void name(const void *values, const uint32 *entries, int count, void *dense)            \
	{                                                                                              \
		for (int i = 0; i < count; i++)                                                            \
			((type *) dense)[i] = ((const type *) values)[entries[i]];                             \
	}

DEFINE_GATHER(gather_uint8, uint8)
DEFINE_GATHER(gather_int32, int32)
DEFINE_GATHER(gather_int64, int64)
DEFINE_GATHER(gather_int128, int128)
DEFINE_GATHER(gather_float4, float4)
DEFINE_GATHER(gather_float8, float8)
DEFINE_GATHER(gather_bytes, FuseBytes)

static const GatherFunction gather_functions[] = {
	[FUSE_REP_BOOL] = gather_uint8,		   [FUSE_REP_INT32] = gather_int32,
	[FUSE_REP_INT64] = gather_int64,	   [FUSE_REP_FLOAT4] = gather_float4,
	[FUSE_REP_FLOAT8] = gather_float8,	   [FUSE_REP_DECIMAL64] = gather_int64,
	[FUSE_REP_DECIMAL128] = gather_int128, [FUSE_REP_BYTES] = gather_bytes,
};

/* Runs the kernel on some entries of vector->values, and sets answers[entry] for each. */
static void
match_entries(const FuseMatcher *matcher, const FuseVector *vector, const uint32 *entries,
			  int count, uint8 *answers)
{
	union
	{
		int128 integers[GATHER_VALUES];
		FuseBytes strings[GATHER_VALUES];
	} values;
	uint8 matches[GATHER_VALUES];
	FuseVector dense = {.rep = vector->rep, .scale = vector->scale, .values = &values};

	for (int done = 0; done < count; done += dense.count)
	{
		dense.count = Min(count - done, GATHER_VALUES);
		gather_functions[vector->rep](vector->values, entries + done, dense.count, &values);
		matcher->kernel(matcher, &dense, matches);
		for (int i = 0; i < dense.count; i++)
			answers[entries[done + i]] = matches[i];
	}
}

/* Narrows the selection by a vector without a dictionary. */
static void
select_plain(const FuseMatcher *matcher, bool wanted, const FuseVector *vector,
			 FuseSelection *selection)
{
	uint8 answers[FUSE_BATCH_ROWS];

	if (selection->count == vector->count)
	{
		FuseVector dense = *vector;

		dense.nulls = NULL;
		matcher->kernel(matcher, &dense, answers);
	}
	else
	{
		uint32 entries[FUSE_BATCH_ROWS];

		for (int i = 0; i < selection->count; i++)
			entries[i] = selection->rows[i];
		match_entries(matcher, vector, entries, selection->count, answers);
	}
	fuse_selection_keep_flagged(selection, answers, wanted);
}

/* Makes the memo that of the vector's dictionary. */
static void
memo_adopt(FuseMatchMemo *memo, const FuseVector *vector)
{
	if (memo->answers != NULL && memo->dictionary_id == vector->dictionary_id)
		return;

	if (memo->answers == NULL || memo->capacity < vector->dictionary_size)
	{
		if (memo->answers != NULL)
			pfree(memo->answers);
		memo->answers = MemoryContextAlloc(memo->context, vector->dictionary_size);
		memo->capacity = vector->dictionary_size;
	}
	memset(memo->answers, UNANSWERED, vector->dictionary_size);
	memo->unanswered = vector->dictionary_size;
	memo->dictionary_id = vector->dictionary_id;
}

/* Replaces each UNANSWERED among the answers of the selected rows, and completes the memo by it. */
static void
memo_complete(FuseMatchMemo *memo, const FuseMatcher *matcher, const FuseVector *vector,
			  const FuseSelection *selection, uint8 *answers)
{
	const uint8 *end = answers + selection->count;
	uint32 entries[FUSE_BATCH_ROWS];
	uint16 open[FUSE_BATCH_ROWS];
	int nopen = 0;
	int missing = 0;

	for (const uint8 *next = answers; next < end; next += 8)
	{
		uint64 word = 0;

		if (likely(next + 8 <= end))
			memcpy(&word, next, sizeof(word));
		else
			memcpy(&word, next, end - next);
		for (word &= UNANSWERED * UINT64CONST(0x0101010101010101); word != 0; word &= word - 1)
			open[nopen++] = next - answers + pg_rightmost_one_pos64(word) / 8;
	}
	for (int i = 0; i < nopen; i++)
	{
		uint32 code = vector->codes[selection->rows[open[i]]];

		entries[missing] = code;
		missing += memo->answers[code] == UNANSWERED;
		memo->answers[code] = 0;
	}
	match_entries(matcher, vector, entries, missing, memo->answers);
	memo->unanswered -= missing;
	for (int i = 0; i < nopen; i++)
		answers[open[i]] = memo->answers[vector->codes[selection->rows[open[i]]]];
}

/* The entry of a NULL row is safe to look up, but is not to be tested. */
static void
select_coded(const FuseMatcher *matcher, bool wanted, FuseMatchMemo *memo, const FuseVector *vector,
			 FuseSelection *selection)
{
	const uint8 *nulls = vector->nulls;
	uint8 answers[FUSE_BATCH_ROWS];
	int count;

	if (nulls != NULL && !fuse_selection_is_dense(selection))
	{
		fuse_selection_keep_flagged(selection, nulls, false);
		nulls = NULL;
	}
	count = selection->count;
	memo_adopt(memo, vector);
	fuse_selection_gather_coded(selection, vector->codes, memo->answers, answers);
	if (nulls != NULL)
		for (int i = 0; i < count; i++)
			answers[i] = (answers[i] & (uint8) (nulls[i] - 1)) | (nulls[i] & !wanted);
	if (memo->unanswered > 0 && memchr(answers, UNANSWERED, count) != NULL)
		memo_complete(memo, matcher, vector, selection, answers);
	fuse_selection_keep_nth(selection, answers, wanted);
}

void
fuse_match_select(const FuseMatcher *matcher, bool wanted, FuseMatchMemo *memo,
				  const FuseVector *vector, FuseSelection *selection)
{
	if (vector->nulls != NULL && vector->codes == NULL)
		fuse_selection_keep_flagged(selection, vector->nulls, false);
	if (selection->count == 0)
		return;
	if (vector->codes == NULL)
		select_plain(matcher, wanted, vector, selection);
	else
		select_coded(matcher, wanted, memo, vector, selection);
}
