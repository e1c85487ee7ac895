/*
 * match_bytes.c
 *		Kernels that test byte strings: equality and LIKE.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "vector/match.h"

/* From this length on, memmem() earns back its set-up, and bounds the worst case. */
#define LONG_STRING 256

typedef struct BytesSet
{
	FuseMatcher matcher;
	int count;
	FuseBytes members[FLEXIBLE_ARRAY_MEMBER]; /* in the order of compare_bytes() */
} BytesSet;

/* The literal pieces between a pattern's "%"s.  The first and the last can be empty. */
typedef struct LikePattern
{
	FuseMatcher matcher;
	int count;
	FuseBytes pieces[FLEXIBLE_ARRAY_MEMBER]; /* followed by their bytes */
} LikePattern;

/* Orders by length first, which settles most comparisons without touching the bytes. */
static inline int
compare_bytes(const void *a, const void *b)
{
	const FuseBytes *left = a;
	const FuseBytes *right = b;

	if (left->len != right->len)
		return left->len < right->len ? -1 : 1;
	return memcmp(left->data, right->data, left->len);
}

/* The kernel of a BytesSet. */
static void
set_kernel(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	const BytesSet *set = (const BytesSet *) matcher;
	const FuseBytes *values = dense->values;

	for (int i = 0; i < dense->count; i++)
		matches[i] =
			bsearch(&values[i], set->members, set->count, sizeof(FuseBytes), compare_bytes) != NULL;
}

/* Matches a set of byte strings. */
FuseMatcher *
fuse_match_bytes_set(const FuseBytes *values, int count)
{
	BytesSet *set =
		palloc_extended(offsetof(BytesSet, members) + count * sizeof(FuseBytes), MCXT_ALLOC_HUGE);

	set->matcher.kernel = set_kernel;
	set->count = count;
	memcpy(set->members, values, count * sizeof(FuseBytes));
	qsort(set->members, count, sizeof(FuseBytes), compare_bytes);
	return &set->matcher;
}

/* The first occurrence of a non-empty piece in [from, end), or NULL. */
static inline const char *
find_piece(const char *from, const char *end, FuseBytes piece)
{
	if (end - from >= LONG_STRING)
	{
		CHECK_FOR_INTERRUPTS();
		return memmem(from, end - from, piece.data, piece.len);
	}

	for (; end - from >= piece.len; from++)
	{
		from = memchr(from, piece.data[0], end - from - piece.len + 1);
		if (from == NULL)
			break;
		if (from[piece.len - 1] == piece.data[piece.len - 1] &&
			memcmp(from, piece.data, piece.len) == 0)
			return from;
	}
	return NULL;
}

/* Whether a string matches a pattern of two pieces or more. */
static inline bool
like_matches(const LikePattern *pattern, FuseBytes value)
{
	FuseBytes prefix = pattern->pieces[0];
	FuseBytes suffix = pattern->pieces[pattern->count - 1];
	const char *from;
	const char *end;

	if (value.len < prefix.len + suffix.len)
		return false;
	from = value.data + prefix.len;
	end = value.data + value.len - suffix.len;
	if ((prefix.len > 0 && memcmp(value.data, prefix.data, prefix.len) != 0) ||
		(suffix.len > 0 && memcmp(end, suffix.data, suffix.len) != 0))
		return false;

	/* The earliest place for a piece leaves the most room for the rest. */
	for (int i = 1; i < pattern->count - 1; i++)
	{
		from = find_piece(from, end, pattern->pieces[i]);
		if (from == NULL)
			return false;
		from += pattern->pieces[i].len;
	}
	return true;
}

/* The kernel of a LikePattern. */
static void
like_kernel(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	const LikePattern *pattern = (const LikePattern *) matcher;
	const FuseBytes *values = dense->values;

	for (int i = 0; i < dense->count; i++)
		matches[i] = pattern->count == 1 ? compare_bytes(&values[i], &pattern->pieces[0]) == 0
										 : like_matches(pattern, values[i]);
}

/* Matches a LIKE pattern made of literals and "%". */
FuseMatcher *
fuse_match_like(FuseBytes source)
{
	Size most_pieces = 1;
	LikePattern *pattern;
	FuseBytes *piece;
	char *literal;

	for (uint32 i = 0; i < source.len; i++)
		most_pieces += source.data[i] == '%';
	pattern = palloc_extended(offsetof(LikePattern, pieces) + most_pieces * sizeof(FuseBytes) +
								  source.len,
							  MCXT_ALLOC_HUGE);
	literal = (char *) &pattern->pieces[most_pieces];
	piece = pattern->pieces;
	*piece = (FuseBytes){literal, 0};

	for (uint32 i = 0; i < source.len; i++)
	{
		char c = source.data[i];

		if (c == '_' || (c == '\\' && ++i == source.len))
		{
			pfree(pattern);
			return NULL;
		}
		if (c != '%')
		{
			*literal++ = source.data[i];
			piece->len++;
		}
		else if (piece == pattern->pieces || piece->len > 0)
			*++piece = (FuseBytes){literal, 0};
	}
	pattern->matcher.kernel = like_kernel;
	pattern->count = piece - pattern->pieces + 1;
	return &pattern->matcher;
}
