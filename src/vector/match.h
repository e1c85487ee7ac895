/*
 * match.h
 *		Testing the values of a vector against constants.
 *
 * A matcher is a kernel with its constants.  Kernels see only dense arrays of non-NULL values;
 * fuse_match_select() deals with selections, NULLs and dictionaries for all of them.
 */
#ifndef FUSE_VECTOR_MATCH_H
#define FUSE_VECTOR_MATCH_H

#include "vector/vector.h"

/* Beyond every integer that a vector holds (38 digits), with room to add one. */
#define FUSE_INTEGER_LIMIT ((int128) 3 << 125)

typedef struct FuseMatcher FuseMatcher;

/* Sets matches[i] to 0 or 1 for each value of a vector that has no NULL and no dictionary. */
typedef void (*FuseMatchKernel)(const FuseMatcher *matcher, const FuseVector *dense,
								uint8 *restrict matches);

/* The first member of a struct that holds the kernel's constants. */
struct FuseMatcher
{
	FuseMatchKernel kernel;
};

/* What one matcher has answered for the entries of a dictionary.  Zero it, and set the context. */
typedef struct FuseMatchMemo
{
	MemoryContext context;
	uint64 dictionary_id;
	uint8 *answers;
	int capacity;
	int unanswered;
} FuseMatchMemo;

/*
 * Keeps the selected rows that are not NULL and whose answer is "wanted".  The kernel sees only
 * values of selected rows, and each entry of a dictionary at most once.
 */
extern void fuse_match_select(const FuseMatcher *matcher, bool wanted, FuseMatchMemo *memo,
							  const FuseVector *vector, FuseSelection *selection);

/*
 * The matchers.  Each is one allocation in CurrentMemoryContext, which copies its constants unless
 * they are FuseBytes.  Booleans and decimals count as integers.
 */

/* Integers from "low" to "high", which may lie outside the representation's range, or cross. */
extern FuseMatcher *fuse_match_integer_range(FuseRep rep, int128 low, int128 high);

/* Integers among the values, which may come in any order. */
extern FuseMatcher *fuse_match_integer_set(FuseRep rep, const int128 *values, int count);

/* Floats from "low" to "high", and NaNs if "nan" is set. */
extern FuseMatcher *fuse_match_float_range(FuseRep rep, double low, double high, bool nan);

/* Byte strings among the values.  If they are "padded", trailing spaces don't count. */
extern FuseMatcher *fuse_match_bytes_set(const FuseBytes *values, int count, bool padded);

/*
 * Byte strings that match a LIKE pattern, in an encoding where one character's bytes never occur
 * inside or across others.  NULL if the pattern has a "_" or ends in an escape.
 */
extern FuseMatcher *fuse_match_like(FuseBytes source);

/* The first occurrence of a piece that isn't empty in [from, end), or NULL. */
extern const char *fuse_find_bytes(const char *from, const char *end, FuseBytes piece);

#endif /* FUSE_VECTOR_MATCH_H */
