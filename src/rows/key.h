/*
 * key.h
 *		The keys of a group as a record of a few 64-bit words.
 *
 * The first word, the header, has a 48-bit hash above the NULL flags of the first 16 keys.  Keys of
 * fixed width follow, packed.  Any other takes one word, which holds a short value itself, or else
 * refers to a FuseBytes.  Whatever is unused, or belongs to a NULL, is zero.
 *
 * A record keeps the values as they came, and only the hash is of their normal form.  So equal
 * words mean equal keys, different headers mean different keys, and fuse_keys_equal() decides the
 * rest.
 */
#ifndef FUSE_ROWS_KEY_H
#define FUSE_ROWS_KEY_H

#include "lib/stringinfo.h"
#include "nodes/primnodes.h"

#include "rows/key_pool.h"

#define FUSE_KEY_HASH_BITS 48

typedef struct FuseKeys
{
	int count;
	int words; /* in a record */
	int nvariable;
	int first_variable; /* the words from this one on may be references */
	FuseKeyPool *pool;	/* NULL, unless the caller sets it before the first records are made */

	/* Private. */
	struct FuseKey *keys;
	MemoryContext context;
	MemoryContext scratch; /* lasts until the next records are made */
	FuseBytes *unpacked;
} FuseKeys;

/* Whether the word of a key of variable width points at a FuseBytes. */
static inline bool
fuse_word_is_reference(uint64 word)
{
	return word != 0 && (word & 1) == 0;
}

static inline const FuseBytes *
fuse_word_reference(uint64 word)
{
	return (const FuseBytes *) (uintptr_t) word;
}

/* Asks for the value that a group refers to, whose bytes follow its FuseBytes. */
static inline void
fuse_word_prefetch(uint64 word)
{
	__builtin_prefetch(fuse_word_reference(word));
	__builtin_prefetch((const char *) fuse_word_reference(word) + 56);
}

/* Whether values of the expression's type can be grouped by this operator. */
extern bool fuse_key_is_supported(Expr *expr, Oid equality);

/* Lays out records for such expressions, in CurrentMemoryContext. */
extern FuseKeys *fuse_keys_create(List *exprs, List *equalities);

/*
 * Makes a record for each selected row.  They last as the vectors do, and until the next are made.
 */
extern void fuse_keys_encode(FuseKeys *keys, const FuseVector *const *vectors,
							 const FuseSelection *selection, uint64 *records);

/* Compares two records that have the same header. */
extern bool fuse_keys_equal(FuseKeys *keys, const uint64 *a, const uint64 *b);

/*
 * One key of "count" records that lie "stride" bytes apart, defined for the selected ones.  The
 * vector lasts as they do, and until the next call for that key.
 */
extern void fuse_keys_decode(FuseKeys *keys, int index, const char *records, Size stride, int count,
							 const FuseSelection *selection, FuseVector *vector);

/* Appends the records with these numbers, in a form that another process can read. */
extern void fuse_keys_pack(FuseKeys *keys, const char *records, Size stride, const uint32 *numbers,
						   int count, StringInfo out);

/* Makes records that refer into what was packed, and returns the first byte after that. */
extern const char *fuse_keys_unpack(FuseKeys *keys, const char *packed, int count, uint64 *records);

#endif /* FUSE_ROWS_KEY_H */
