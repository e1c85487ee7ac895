/*
 * characters.h
 *		The characters of strings in the database's encoding, and their case.
 */
#ifndef FUSE_EXPR_CHARACTERS_H
#define FUSE_EXPR_CHARACTERS_H

#include "mb/pg_wchar.h"

#include "vector/vector.h"

#define FUSE_EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

/*
 * Whether the encoding is UTF-8 or has single bytes.  Only then is a match of bytes a match of
 * characters, and only then do the functions below apply.
 */
static inline bool
fuse_encoding_is_simple(void)
{
	return GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1;
}

/* Whether strings are equal under a collation only if their bytes are. */
extern bool fuse_collation_is_exact(Oid collation);

/* Whether lower() and upper() under a collation treat a string of ASCII as they do under "C". */
extern bool fuse_collation_has_ascii_case(Oid collation);

/* Copies a string in upper or lower case.  False, with a useless copy, unless it is all ASCII. */
extern bool fuse_change_ascii_case(FuseBytes string, bool upper, char *restrict out);

/* In UTF-8, all bytes but those that start with the bits 10 start a character. */
static inline bool
fuse_continues_character(char byte)
{
	return (byte & 0xC0) == 0x80;
}

/* How many characters start in the last "count" of the eight bytes of UTF-8 at this place. */
static inline int
fuse_characters_in_word(const char *bytes, int count)
{
	static const uint8 masks[] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
	uint64 word;
	uint64 mask;

	memcpy(&word, bytes, sizeof(word));
	memcpy(&mask, masks + count, sizeof(mask));
	return (int) ((((~(word >> 7) | (word >> 6)) & mask) * FUSE_EACH_BYTE(1)) >> 56);
}

static inline int64
fuse_count_characters(FuseBytes string, bool utf8)
{
	int64 count = 0;
	uint32 done = 0;

	if (!utf8)
		return string.len;
	for (; string.len - done >= 8; done += 8)
		count += fuse_characters_in_word(string.data + done, 8);
	if (done > 0)
		return count +
			   fuse_characters_in_word(string.data + string.len - 8, (int) (string.len - done));
	for (; done < string.len; done++)
		count += !fuse_continues_character(string.data[done]);
	return count;
}

/* A string's first "count" characters: none if that is negative, and all if it has fewer. */
static inline FuseBytes
fuse_first_characters(FuseBytes string, int64 count, bool utf8)
{
	uint32 done = 0;

	if (count >= string.len)
		return string;
	if (count <= 0 || !utf8)
		return (FuseBytes){string.data, Max(count, 0)};
	for (; count >= 8 && string.len - done >= 8; done += 8)
		count -= fuse_characters_in_word(string.data + done, 8);
	for (; done < string.len; done++)
	{
		count -= !fuse_continues_character(string.data[done]);
		if (count < 0)
			break;
	}
	return (FuseBytes){string.data, done};
}

/* The rest of the string. */
static inline FuseBytes
fuse_skip_characters(FuseBytes string, int64 count, bool utf8)
{
	uint32 skipped = fuse_first_characters(string, count, utf8).len;

	return (FuseBytes){string.data + skipped, string.len - skipped};
}

#endif /* FUSE_EXPR_CHARACTERS_H */
