/*
 * characters.c
 *		Changes the case of ASCII without the locale's help, where the locale would agree.
 *
 * Not all do: in Turkish, the lower case of "I" is a dotless "i".  But under every provider, a
 * letter's neighbours affect its case only if it or one of them is outside ASCII.  So it is enough
 * to ask the collation about each ASCII character once.
 */
#include "postgres.h"

#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "expr/characters.h"

#define CASE_BIT 0x20

bool
fuse_collation_is_exact(Oid collation)
{
	return OidIsValid(collation) && get_collation_isdeterministic(collation);
}

/* Whether the collation changes all of ASCII as we do. */
static bool
agrees_on_case(Oid collation, bool upper)
{
	char ascii[127];
	char ours[sizeof(ascii) + 1] = {0};
	char *theirs;
	bool agrees;

	for (int i = 0; i < sizeof(ascii); i++)
		ascii[i] = (char) (i + 1);
	fuse_change_ascii_case((FuseBytes){ascii, sizeof(ascii)}, upper, ours);
	theirs = (upper ? str_toupper : str_tolower)(ascii, sizeof(ascii), collation);
	agrees = strcmp(ours, theirs) == 0;
	pfree(theirs);
	return agrees;
}

bool
fuse_collation_has_ascii_case(Oid collation)
{
	return OidIsValid(collation) && agrees_on_case(collation, false) &&
		   agrees_on_case(collation, true);
}

/* Changes eight bytes of ASCII.  Each sum sets the top bit of the bytes that reach a bound. */
static inline uint64
change_word(uint64 word, char first_letter)
{
	uint64 from_first = word + FUSE_EACH_BYTE(0x80 - first_letter);
	uint64 past_last = word + FUSE_EACH_BYTE(0x80 - first_letter - 26);

	return word ^ ((from_first & ~past_last & FUSE_EACH_BYTE(0x80)) / (0x80 / CASE_BIT));
}

bool
fuse_change_ascii_case(FuseBytes string, bool upper, char *restrict out)
{
	char first_letter = upper ? 'a' : 'A';
	uint64 seen = 0;

	/* The last word overlaps the one before it. */
	for (uint32 done = 0; string.len >= sizeof(uint64) && done < string.len; done += sizeof(uint64))
	{
		uint32 start = Min(done, string.len - sizeof(uint64));
		uint64 word;

		memcpy(&word, string.data + start, sizeof(word));
		seen |= word;
		word = change_word(word, first_letter);
		memcpy(out + start, &word, sizeof(word));
	}
	for (uint32 i = 0; string.len < sizeof(uint64) && i < string.len; i++)
	{
		seen |= (uint8) string.data[i];
		out[i] = (char) change_word((uint8) string.data[i], first_letter);
	}
	return (seen & FUSE_EACH_BYTE(0x80)) == 0;
}
