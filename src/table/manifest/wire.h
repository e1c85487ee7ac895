/*
 * wire.h
 *		Writing and reading the payloads of manifest entries: variable-length integers and bytes.
 *
 * The reader checks every length, so a damaged payload raises an error.
 */
#ifndef FUSE_TABLE_MANIFEST_WIRE_H
#define FUSE_TABLE_MANIFEST_WIRE_H

#include "lib/stringinfo.h"

#include "catalog/manifest/manifest.h"
#include "varint.h"

typedef struct FuseWire
{
	const FuseEntry *entry; /* to name in errors */
	const char *start;		/* of the varlena, which is aligned */
	const char *next;
	const char *end;
	int version; /* of the payload */
} FuseWire;

/* Starts a payload of this version in "out"; fuse_wire_finish() makes it a bytea. */
extern void fuse_wire_begin(StringInfo out, int version);
extern bytea *fuse_wire_finish(StringInfo out);

extern void fuse_wire_put(StringInfo out, uint64 value);
extern void fuse_wire_put_signed(StringInfo out, int64 value);
extern void fuse_wire_put_checksum(StringInfo out, uint32 checksum);
extern void fuse_wire_put_bytes(StringInfo out, FuseBytes bytes);

/* Like fuse_wire_put_bytes(), with padding so that they can be used in place as a struct. */
extern void fuse_wire_put_aligned(StringInfo out, FuseBytes bytes);

/* Starts reading a palloc'd payload, refusing one that is newer than "version". */
extern FuseWire fuse_wire_open(const FuseEntry *entry, const bytea *payload, int version);

extern void fuse_wire_damaged(const FuseWire *wire) __attribute__((noreturn, cold));

static inline uint64
fuse_wire_get(FuseWire *wire)
{
	const uint8 *next = (const uint8 *) wire->next;
	uint64 value;

	/* Most numbers take one byte or two, and which is not predictable. */
	if (likely(wire->end - wire->next >= 2 && (next[0] & next[1] & 0x80) == 0))
	{
		unsigned more = next[0] >> 7;

		wire->next += 1 + more;
		return (next[0] & 0x7F) | (((unsigned) next[1] << 7) & (0 - more));
	}
	if (!fuse_varint_take(&wire->next, wire->end, &value))
		fuse_wire_damaged(wire);
	return value;
}

static inline int64
fuse_wire_get_signed(FuseWire *wire)
{
	return fuse_unzigzag(fuse_wire_get(wire));
}

/* A number that must not exceed "limit". */
static inline uint64
fuse_wire_get_up_to(FuseWire *wire, uint64 limit)
{
	uint64 value = fuse_wire_get(wire);

	if (value > limit)
		fuse_wire_damaged(wire);
	return value;
}

/* The number of things that follow, each of which takes at least a byte. */
static inline int
fuse_wire_get_count(FuseWire *wire)
{
	return fuse_wire_get_up_to(wire, wire->end - wire->next);
}

extern uint32 fuse_wire_get_checksum(FuseWire *wire);
extern FuseBytes fuse_wire_get_bytes(FuseWire *wire);
extern FuseBytes fuse_wire_get_aligned(FuseWire *wire);

#endif /* FUSE_TABLE_MANIFEST_WIRE_H */
