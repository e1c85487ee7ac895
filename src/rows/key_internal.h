/*
 * key_internal.h
 *		What the files that lay out, encode and decode key records share.
 */
#ifndef FUSE_ROWS_KEY_INTERNAL_H
#define FUSE_ROWS_KEY_INTERNAL_H

#include "catalog/pg_attribute.h"
#include "fmgr.h"

#include "rows/key.h"
#include "vector/values.h"

#ifdef WORDS_BIGENDIAN
#error "key records are laid out for little-endian machines"
#endif

/* What makes two values equal. */
typedef enum FuseKeyKind
{
	/* Of fixed width. */
	FUSE_KEY_BITS,
	FUSE_KEY_FLOAT,

	/* In one word. */
	FUSE_KEY_BYTES,
	FUSE_KEY_PADDED, /* the bytes before trailing spaces */
	FUSE_KEY_NUMERIC,
	FUSE_KEY_OTHER /* the type's own functions */
} FuseKeyKind;

/* A value of variable width, ready for a record. */
typedef struct FuseKeyWord
{
	uint64 word;
	uint64 hash;
} FuseKeyWord;

typedef struct FuseKey
{
	FuseKeyKind kind;
	FuseRep rep;
	Form_pg_attribute attr;
	FmgrInfo hash;
	FmgrInfo equal;

	/* Its place in a record, in bytes. */
	int offset;
	int width;
	int null_offset;
	uint8 null_bit;

	/* The entries of a dictionary that have been encoded; the others are zero. */
	uint64 dictionary_id;
	uint64 pool_generation;
	int64 rows; /* that have used the dictionary */
	FuseKeyWord *entries;

	/* For the decoded vector. */
	void *values;
	uint8 *nulls;
	char *numerics;
} FuseKey;

/*
 * A word that holds its value has an odd first byte, whose upper bits are the length of a string or
 * the scale of a decimal.  The other bytes are the string, or the signed integer.
 */
#define FUSE_WORD_BYTES 7

static inline uint64
fuse_word_make(uint64 value, int tag)
{
	return value << 8 | tag << 1 | 1;
}

static inline int
fuse_word_tag(uint64 word)
{
	return (word & 0xFF) >> 1;
}

static inline int64
fuse_word_integer(uint64 word)
{
	return (int64) word >> 8;
}

/* The bytes of a value that is neither NULL nor a decimal. */
static inline FuseBytes
fuse_word_bytes(const uint64 *word)
{
	if (*word & 1)
		return (FuseBytes){(const char *) word + 1, fuse_word_tag(*word)};
	return *fuse_word_reference(*word);
}

/* The Datum of a key's bytes, in CurrentMemoryContext. */
extern Datum fuse_key_datum(const FuseKey *key, FuseBytes bytes);

#endif /* FUSE_ROWS_KEY_INTERNAL_H */
