/*
 * match_bytes.c
 *		Tests byte strings for equality and against LIKE patterns.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "vector/match.h"
#include "vector/values.h"

/* Bytes that are compared at once, in a vector register where the machine has them. */
typedef char Lanes __attribute__((vector_size(16)));

typedef struct BytesSet
{
	FuseMatcher matcher;
	bool padded;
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
	{
		FuseBytes value = set->padded ? fuse_bytes_unpadded(values[i]) : values[i];

		matches[i] =
			bsearch(&value, set->members, set->count, sizeof(FuseBytes), compare_bytes) != NULL;
	}
}

FuseMatcher *
fuse_match_bytes_set(const FuseBytes *values, int count, bool padded)
{
	BytesSet *set =
		palloc_extended(offsetof(BytesSet, members) + count * sizeof(FuseBytes), MCXT_ALLOC_HUGE);

	set->matcher.kernel = set_kernel;
	set->count = count;
	set->padded = padded;
	for (int i = 0; i < count; i++)
		set->members[i] = padded ? fuse_bytes_unpadded(values[i]) : values[i];
	qsort(set->members, count, sizeof(FuseBytes), compare_bytes);
	return &set->matcher;
}

/* One bit for each of eight lanes that is set, the lowest for the first in memory. */
static inline uint64
lane_bits(uint64 lanes)
{
	return pg_bswap64(pg_ntoh64(lanes)) & UINT64CONST(0x0101010101010101);
}

/* The first place in the lanes that are set where a piece starts, or NULL. */
static inline const char *
check_lanes(const char *from, const uint64 *words, FuseBytes piece)
{
	CHECK_FOR_INTERRUPTS();
	for (int w = 0; w < sizeof(Lanes) / sizeof(uint64); w++)
	{
		for (uint64 word = lane_bits(words[w]); word != 0; word &= word - 1)
		{
			const char *place = from + w * sizeof(uint64) + pg_rightmost_one_pos64(word) / 8;

			if (piece.len <= 3 || memcmp(place, piece.data, piece.len) == 0)
				return place;
		}
	}
	return NULL;
}

/* Looks for a piece at as many places as there are lanes, by its first, middle and last byte. */
static inline const char *
search_lanes(const char *from, FuseBytes piece, Lanes first, Lanes middle, Lanes last)
{
	Lanes heads;
	Lanes middles;
	Lanes tails;
	uint64 words[sizeof(Lanes) / sizeof(uint64)];

	memcpy(&heads, from, sizeof(Lanes));
	memcpy(&middles, from + piece.len / 2, sizeof(Lanes));
	memcpy(&tails, from + piece.len - 1, sizeof(Lanes));
	heads = (Lanes) ((heads == first) & (middles == middle) & (tails == last));
	memcpy(words, &heads, sizeof(Lanes));
	return likely((words[0] | words[1]) == 0) ? NULL : check_lanes(from, words, piece);
}

/*
 * Few places have three given bytes of a piece, and those are sought in many places at once.  This is
 * several times as fast as memmem() on pieces as short as patterns have.
 */
const char *
fuse_find_bytes(const char *from, const char *end, FuseBytes piece)
{
	Lanes first = (Lanes){0} + piece.data[0];
	Lanes middle = (Lanes){0} + piece.data[piece.len / 2];
	Lanes last = (Lanes){0} + piece.data[piece.len - 1];
	int64 reach = piece.len - 1 + sizeof(Lanes);

	if (piece.len > 1 && end - from >= reach)
	{
		for (; end - from > reach; from += sizeof(Lanes))
		{
			const char *found = search_lanes(from, piece, first, middle, last);

			if (found != NULL)
				return found;
		}
		return search_lanes(end - reach, piece, first, middle, last);
	}
	for (; end - from >= piece.len; from++)
	{
		from = memchr(from, *piece.data, end - from - (piece.len - 1));
		if (from == NULL || piece.len == 1 || memcmp(from, piece.data, piece.len) == 0)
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
		from = fuse_find_bytes(from, end, pattern->pieces[i]);
		if (from == NULL)
			return false;
		from += pattern->pieces[i].len;
	}
	return true;
}

/* The kernel of a LikePattern that is at most a prefix and a suffix. */
static void
like_kernel(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	const LikePattern *pattern = (const LikePattern *) matcher;
	const FuseBytes *values = dense->values;

	for (int i = 0; i < dense->count; i++)
		matches[i] = pattern->count == 1 ? compare_bytes(&values[i], &pattern->pieces[0]) == 0
										 : like_matches(pattern, values[i]);
}

/*
 * The kernel of a LikePattern that has a piece between two "%"s.  Values from one page mostly lie
 * end to end, so one search for the longest such piece passes over many of them, and finds the few to test.
 */
static void
substring_kernel(const FuseMatcher *matcher, const FuseVector *dense, uint8 *restrict matches)
{
	const LikePattern *pattern = (const LikePattern *) matcher;
	const FuseBytes *values = dense->values;
	FuseBytes piece = pattern->pieces[1];
	bool decides = pattern->count == 3 && pattern->pieces[0].len + pattern->pieces[2].len == 0;

	for (int p = 2; p < pattern->count - 1; p++)
	{
		if (pattern->pieces[p].len > piece.len)
			piece = pattern->pieces[p];
	}
	memset(matches, 0, dense->count);
	for (int i = 0, run_end = 0; i < dense->count; i = run_end)
	{
		const char *end = values[i].data;

		while (run_end < dense->count && values[run_end].data == end)
			end += values[run_end++].len;

		for (; i < run_end; i++)
		{
			const char *found = fuse_find_bytes(values[i].data, end, piece);

			if (found == NULL)
				break;
			while (found >= values[i].data + values[i].len)
				i++;
			matches[i] = found + piece.len <= values[i].data + values[i].len &&
						 (decides || like_matches(pattern, values[i]));
		}
	}
}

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
	pattern->count = piece - pattern->pieces + 1;
	pattern->matcher.kernel = pattern->count > 2 ? substring_kernel : like_kernel;
	return &pattern->matcher;
}
