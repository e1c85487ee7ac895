/*
 * kernel_text.c
 *		These kernels measure, compare, search, cut and join strings.  Where the encoding or the
 *		collation means that bytes aren't enough, they leave the work to PostgreSQL.
 *
 * A result that is a part of an argument points into it.  Other results are laid end to end in one
 * allocation, whose size is found first.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/memutils.h"
#include "utils/varlena.h"

#include "expr/characters.h"
#include "expr/kernel.h"
#include "vector/match.h"
#include "vector/values.h"

#define LONGEST_STRING (MaxAllocSize - VARHDRSZ)

/* In a variant: the arguments are of the type char, whose trailing spaces don't count. */
#define PADDED 0x100

#define TRIM_START 1
#define TRIM_END 2

static inline bool
is_utf8(void)
{
	return GetDatabaseEncoding() == PG_UTF8;
}

/* Whether a search for bytes finds what PostgreSQL's search would. */
static bool
can_search(const FuseKernelRun *run)
{
	return fuse_encoding_is_simple() && fuse_collation_is_exact(run->collation);
}

static inline FuseBytes
significant(const FuseKernelRun *run, FuseBytes string)
{
	return run->variant & PADDED ? fuse_bytes_unpadded(string) : string;
}

static inline FuseBytes
bytes_between(const char *start, const char *end)
{
	return (FuseBytes){start, end - start};
}

static inline char *
append_bytes(char *to, FuseBytes bytes)
{
	return (char *) memcpy(to, bytes.data, bytes.len) + bytes.len;
}

static Size
total_length(const FuseBytes *strings, int count)
{
	Size total = 0;

	for (int i = 0; i < count; i++)
		total += strings[i].len;
	return total;
}

/* ---- Lengths and comparisons ---- */

static bool
count_bytes(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	int64 *restrict out = run->out;

	for (int i = 0, count = run->count; i < count; i++)
		out[i] = in[i].len;
	return true;
}

static bool
count_characters(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	int64 *restrict out = run->out;
	bool utf8 = is_utf8();

	if (!fuse_encoding_is_simple())
		return false;
	for (int i = 0, count = run->count; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		out[i] = fuse_count_characters(significant(run, in[i]), utf8);
	}
	return true;
}

/* "=" or "<>" of bytes.  The variant is a comparison's. */
static bool
equal_bytes(FuseKernelRun *run)
{
	const FuseBytes *left = fuse_operand_bytes(run, 0);
	const FuseBytes *right = fuse_operand_bytes(run, 1);
	uint8 *restrict out = run->out;
	bool equal = run->variant & FUSE_EQUAL;

	for (int i = 0, count = run->count; i < count; i++)
		out[i] = fuse_same_bytes(significant(run, left[i]), significant(run, right[i])) == equal;
	return true;
}

/* Any comparison under a collation. */
static bool
compare_texts(FuseKernelRun *run)
{
	bool ordering = !(run->variant & FUSE_LESS) != !(run->variant & FUSE_GREATER);
	const FuseBytes *left;
	const FuseBytes *right;
	uint8 *restrict out = run->out;

	if (!OidIsValid(run->collation))
		return false;
	if (!ordering && fuse_collation_is_exact(run->collation))
		return equal_bytes(run);

	left = fuse_operand_bytes(run, 0);
	right = fuse_operand_bytes(run, 1);
	for (int i = 0; i < run->count; i++)
	{
		FuseBytes a = significant(run, left[i]);
		FuseBytes b = significant(run, right[i]);
		int order = varstr_cmp(a.data, (int) a.len, b.data, (int) b.len, run->collation);

		CHECK_FOR_INTERRUPTS();
		out[i] = (run->variant >> (1 - (order < 0) + (order > 0))) & 1;
	}
	return true;
}

/* ---- Searches ---- */

static bool
test_prefixes(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	const FuseBytes *prefixes = fuse_operand_bytes(run, 1);
	uint8 *restrict out = run->out;

	if (!can_search(run))
		return false;
	for (int i = 0, count = run->count; i < count; i++)
		out[i] = in[i].len >= prefixes[i].len &&
				 memcmp(in[i].data, prefixes[i].data, prefixes[i].len) == 0;
	return true;
}

/* strpos() */
static bool
find_positions(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	const FuseBytes *sought = fuse_operand_bytes(run, 1);
	int64 *restrict out = run->out;
	bool utf8 = is_utf8();

	if (!can_search(run))
		return false;
	for (int i = 0; i < run->count; i++)
	{
		const char *start = in[i].data;
		const char *found =
			sought[i].len == 0 ? start : fuse_find_bytes(start, start + in[i].len, sought[i]);

		out[i] = found ? fuse_count_characters(bytes_between(start, found), utf8) + 1 : 0;
	}
	return true;
}

/* The occurrences of a piece that don't overlap, taken from the left; none if it is empty. */
static int64
count_occurrences(FuseBytes string, FuseBytes piece)
{
	const char *from = string.data;
	const char *end = from + string.len;
	int64 count = 0;

	for (; piece.len > 0 && (from = fuse_find_bytes(from, end, piece)) != NULL; from += piece.len)
		count++;
	return count;
}

/* A field, counted from 1, or from the end if negative. */
static FuseBytes
field_of(FuseBytes string, FuseBytes separator, int64 number)
{
	const char *from = string.data;
	const char *end = from + string.len;

	if (number < 0)
		number += count_occurrences(string, separator) + 2;
	for (; number > 0; number--)
	{
		const char *found = separator.len > 0 ? fuse_find_bytes(from, end, separator) : NULL;

		if (number == 1)
			return bytes_between(from, found ? found : end);
		if (found == NULL)
			break;
		from = found + separator.len;
	}
	return FUSE_NO_BYTES;
}

/* split_part() */
static bool
take_fields(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	const FuseBytes *separators = fuse_operand_bytes(run, 1);
	const int64 *numbers = fuse_operand_integers(run, 2);
	FuseBytes *restrict out = run->out;

	if (!can_search(run))
		return false;
	for (int i = 0; i < run->count; i++)
	{
		if (numbers[i] == 0)
			return false;
		out[i] = field_of(in[i], separators[i], numbers[i]);
	}
	return true;
}

/* A string with each "old" replaced.  A copy, if one is needed, goes at *space, which advances. */
static FuseBytes
replace_in(FuseBytes string, FuseBytes old, FuseBytes new, char **space)
{
	const char *from = string.data;
	const char *end = from + string.len;
	const char *found;
	char *start = *space;
	char *to = start;

	for (; old.len > 0 && (found = fuse_find_bytes(from, end, old)) != NULL; from = found + old.len)
		to = append_bytes(append_bytes(to, bytes_between(from, found)), new);
	if (from == string.data)
		return string;
	*space = append_bytes(to, bytes_between(from, end));
	return bytes_between(start, *space);
}

static bool
replace_pieces(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	const FuseBytes *old = fuse_operand_bytes(run, 1);
	const FuseBytes *new = fuse_operand_bytes(run, 2);
	FuseBytes *restrict out = run->out;
	Size total = 0;
	char *space;

	if (!can_search(run))
		return false;
	for (int i = 0; i < run->count; i++)
	{
		Size most = in[i].len;

		if (new[i].len > old[i].len)
			most += count_occurrences(in[i], old[i]) * (new[i].len - old[i].len);
		if (most >= LONGEST_STRING)
			return false;
		total += most;
	}
	space = palloc_extended(total, MCXT_ALLOC_HUGE);
	for (int i = 0; i < run->count; i++)
		out[i] = replace_in(in[i], old[i], new[i], &space);
	return true;
}

/* ---- Parts ---- */

/* substr(), with a length or without. */
static bool
take_substrings(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	const int64 *starts = fuse_operand_integers(run, 1);
	const int64 *lengths = run->nargs > 2 ? fuse_operand_integers(run, 2) : NULL;
	FuseBytes *restrict out = run->out;
	bool utf8 = is_utf8();

	if (!fuse_encoding_is_simple() ||
		(lengths != NULL && !fuse_all_within(lengths, run->count, 0, PG_INT32_MAX)))
		return false;
	for (int i = 0, count = run->count; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		out[i] = fuse_skip_characters(in[i], starts[i] - 1, utf8);
		if (lengths != NULL)
			out[i] = fuse_first_characters(out[i], lengths[i] + Min(starts[i] - 1, 0), utf8);
	}
	return true;
}

/* left(), or right() if the variant is set.  A negative length counts what is left out. */
static bool
take_ends(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	const int64 *lengths = fuse_operand_integers(run, 1);
	FuseBytes *restrict out = run->out;
	bool right = run->variant;
	bool utf8 = is_utf8();

	if (!fuse_encoding_is_simple() ||
		!fuse_all_within(lengths, run->count, -PG_INT32_MAX, PG_INT32_MAX))
		return false;
	for (int i = 0, count = run->count; i < count; i++)
	{
		int64 cut = right ? -lengths[i] : lengths[i];

		CHECK_FOR_INTERRUPTS();
		if ((lengths[i] < 0) != right)
			cut += fuse_count_characters(in[i], utf8);
		out[i] = right ? fuse_skip_characters(in[i], cut, utf8)
					   : fuse_first_characters(in[i], cut, utf8);
	}
	return true;
}

/* Trims spaces, or the ASCII characters of a constant, from the ends that the variant names. */
static bool
trim_ends(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	FuseBytes set = run->nargs > 1 ? fuse_operand_bytes(run, 1)[0] : (FuseBytes){" ", 1};
	FuseBytes *restrict out = run->out;
	bool trimmed[256] = {0};

	if (run->nargs > 1 && !run->constant[1])
		return false;
	for (uint32 i = 0; i < set.len; i++)
	{
		if (IS_HIGHBIT_SET(set.data[i]))
			return false;
		trimmed[(uint8) set.data[i]] = true;
	}
	for (int i = 0, count = run->count; i < count; i++)
	{
		const char *start = in[i].data;
		const char *end = start + in[i].len;

		while ((run->variant & TRIM_START) && start < end && trimmed[(uint8) *start])
			start++;
		while ((run->variant & TRIM_END) && start < end && trimmed[(uint8) end[-1]])
			end--;
		out[i] = bytes_between(start, end);
	}
	return true;
}

/* Appends spaces to each result that has fewer characters than this. */
static void
pad_results(FuseKernelRun *run, int64 length, bool utf8)
{
	FuseBytes *out = run->out;
	char *space =
		palloc_extended(total_length(out, run->count) + run->count * length, MCXT_ALLOC_HUGE);

	for (int i = 0; i < run->count; i++)
	{
		int64 missing = Max(length - fuse_count_characters(out[i], utf8), 0);

		CHECK_FOR_INTERRUPTS();
		memset(append_bytes(space, out[i]), ' ', missing);
		out[i] = (FuseBytes){space, out[i].len + missing};
		space += out[i].len;
	}
}

/* The cast to varchar(n), or to char(n).  Only an explicit one may cut off more than spaces. */
static bool
apply_length(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	int64 length = fuse_operand_integers(run, 1)[0] - VARHDRSZ;
	bool explicit = fuse_operand_integers(run, 2)[0];
	FuseBytes *out = run->out;
	bool utf8 = is_utf8();

	if (!fuse_encoding_is_simple() || !run->constant[1] || !run->constant[2] || length < 0 ||
		length > MaxAttrSize)
		return false;
	for (int i = 0; i < run->count; i++)
	{
		out[i] = fuse_first_characters(in[i], length, utf8);
		if (!explicit && out[i].len < fuse_bytes_unpadded(in[i]).len)
			return false;
	}
	if (run->variant & PADDED)
		pad_results(run, length, utf8);
	return true;
}

/* ---- New strings ---- */

/* "||" */
static bool
concatenate(FuseKernelRun *run)
{
	const FuseBytes *left = fuse_operand_bytes(run, 0);
	const FuseBytes *right = fuse_operand_bytes(run, 1);
	FuseBytes *restrict out = run->out;
	char *space;

	for (int i = 0; i < run->count; i++)
	{
		out[i].len = left[i].len + right[i].len;
		if (out[i].len >= LONGEST_STRING)
			return false;
	}
	space = palloc_extended(total_length(out, run->count), MCXT_ALLOC_HUGE);
	for (int i = 0, count = run->count; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		out[i].data = space;
		space = append_bytes(append_bytes(space, left[i]), right[i]);
	}
	return true;
}

/* lower(), or upper() if the variant is set.  The state says whether the collation lets us. */
static bool
change_case(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 0);
	FuseBytes *restrict out = run->out;
	bool upper = run->variant;
	bool *ascii_case = run->state;
	char *space;

	if (ascii_case == NULL)
	{
		ascii_case = MemoryContextAlloc(run->context, sizeof(bool));
		*ascii_case = fuse_collation_has_ascii_case(run->collation);
		run->state = ascii_case;
	}
	if (!*ascii_case)
		return false;

	space = palloc_extended(total_length(in, run->count), MCXT_ALLOC_HUGE);
	for (int i = 0; i < run->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		out[i] = (FuseBytes){space, in[i].len};
		if (!fuse_change_ascii_case(in[i], upper, space))
		{
			out[i].data =
				(upper ? str_toupper : str_tolower)(in[i].data, in[i].len, run->collation);
			out[i].len = strlen(out[i].data);
		}
		space += in[i].len;
	}
	return true;
}

/* The cast from an integer. */
static bool
print_integers(FuseKernelRun *run)
{
	const int64 *in = fuse_operand_integers(run, 0);
	FuseBytes *restrict out = run->out;
	char *space = palloc(run->count * MAXINT8LEN + 1);

	for (int i = 0; i < run->count; i++)
	{
		out[i] = (FuseBytes){space, pg_lltoa(in[i], space)};
		space += out[i].len;
	}
	return true;
}

/* clang-format off */
#define UNEQUAL (FUSE_LESS | FUSE_GREATER)

#define TEXT_COMPARISONS(equality, order, flags) \
	{equality##EQ, compare_texts, (flags) | FUSE_EQUAL}, \
	{equality##NE, compare_texts, (flags) | UNEQUAL}, \
	{order##LT, compare_texts, (flags) | FUSE_LESS}, \
	{order##LE, compare_texts, (flags) | FUSE_LESS | FUSE_EQUAL}, \
	{order##GT, compare_texts, (flags) | FUSE_GREATER}, \
	{order##GE, compare_texts, (flags) | FUSE_GREATER | FUSE_EQUAL}

const FuseKernel fuse_text_kernels[] = {
	{F_LENGTH_TEXT, count_characters}, {F_LENGTH_BPCHAR, count_characters, PADDED},
	{F_CHAR_LENGTH_TEXT, count_characters}, {F_CHAR_LENGTH_BPCHAR, count_characters, PADDED},
	{F_CHARACTER_LENGTH_TEXT, count_characters},
	{F_CHARACTER_LENGTH_BPCHAR, count_characters, PADDED},
	{F_OCTET_LENGTH_TEXT, count_bytes}, {F_OCTET_LENGTH_BPCHAR, count_bytes},
	{F_OCTET_LENGTH_BYTEA, count_bytes}, {F_LENGTH_BYTEA, count_bytes},

	TEXT_COMPARISONS(F_TEXT, F_TEXT_, 0), TEXT_COMPARISONS(F_BPCHAR, F_BPCHAR, PADDED),
	{F_BYTEAEQ, equal_bytes, FUSE_EQUAL}, {F_BYTEANE, equal_bytes, UNEQUAL},
	{F_UUID_EQ, equal_bytes, FUSE_EQUAL}, {F_UUID_NE, equal_bytes, UNEQUAL},

	{F_STARTS_WITH, test_prefixes}, {F_STRPOS, find_positions},
	{F_POSITION_TEXT_TEXT, find_positions}, {F_SPLIT_PART, take_fields},
	{F_REPLACE, replace_pieces},

	{F_SUBSTR_TEXT_INT4, take_substrings}, {F_SUBSTR_TEXT_INT4_INT4, take_substrings},
	{F_SUBSTRING_TEXT_INT4, take_substrings}, {F_SUBSTRING_TEXT_INT4_INT4, take_substrings},
	{F_LEFT, take_ends}, {F_RIGHT, take_ends, true},
	{F_LTRIM_TEXT, trim_ends, TRIM_START}, {F_LTRIM_TEXT_TEXT, trim_ends, TRIM_START},
	{F_RTRIM_TEXT, trim_ends, TRIM_END}, {F_RTRIM_TEXT_TEXT, trim_ends, TRIM_END},
	{F_BTRIM_TEXT, trim_ends, TRIM_START | TRIM_END},
	{F_BTRIM_TEXT_TEXT, trim_ends, TRIM_START | TRIM_END},
	{F_TEXT_BPCHAR, trim_ends, TRIM_END},
	{F_VARCHAR_VARCHAR_INT4_BOOL, apply_length}, {F_BPCHAR_BPCHAR_INT4_BOOL, apply_length, PADDED},

	{F_TEXTCAT, concatenate}, {F_LOWER_TEXT, change_case}, {F_UPPER_TEXT, change_case, true},
	{F_INT2OUT, print_integers}, {F_INT4OUT, print_integers}, {F_INT8OUT, print_integers},
	{0}
};
/* clang-format on */
