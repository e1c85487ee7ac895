/*
 * deletion.c
 *		Encodes and decodes deletions, the entries that list deleted or locked positions.
 *
 * The payload is a list of runs, in each of which the positions and their successors count up
 * together.  src/format/README.md specifies it.
 */
#include "postgres.h"

#include "table/manifest/claim_summary.h"
#include "table/manifest/deletion.h"
#include "table/manifest/wire.h"
#include "table/table.h"

#define DELETION_VERSION 1

/* What a run's first number says besides the gap before it. */
#define RUN_IS_LONG 1
#define RUN_CHANGES_CID 2
#define RUN_FLAG_BITS 2

/* How the successors of a run's marks follow from the first. */
static FusePosition
next_successor(FusePosition successor)
{
	return successor > 0 ? successor + 1 : successor;
}

static int
run_length(const FuseMark *marks, int count)
{
	int length = 1;

	while (length < count && marks[length].offset == marks[length - 1].offset + 1 &&
		   marks[length].cid == marks[0].cid &&
		   marks[length].successor == next_successor(marks[length - 1].successor))
		length++;
	return length;
}

static bytea *
encode_deletion(const FuseEntry *entry, const FuseDeletion *deletion)
{
	FuseMark expected = {FUSE_NO_SUCCESSOR, entry->added_cid, deletion->marks[0].offset};
	bool has_successors = false;
	StringInfoData out;

	for (int i = 0; i < deletion->count; i++)
		has_successors |= deletion->marks[i].successor != FUSE_NO_SUCCESSOR;

	fuse_wire_begin(&out, DELETION_VERSION);
	fuse_wire_put(&out, deletion->mode);
	fuse_wire_put(&out, has_successors);
	fuse_wire_put(&out, deletion->count);

	for (int i = 0; i < deletion->count;)
	{
		const FuseMark *mark = &deletion->marks[i];
		int length = run_length(mark, deletion->count - i);

		fuse_wire_put(&out, (mark->offset - expected.offset) << RUN_FLAG_BITS |
								(length > 1 ? RUN_IS_LONG : 0) |
								(mark->cid != expected.cid ? RUN_CHANGES_CID : 0));
		if (length > 1)
			fuse_wire_put(&out, length);
		if (mark->cid != expected.cid)
			fuse_wire_put_signed(&out, (int64) mark->cid - expected.cid);
		if (has_successors)
			fuse_wire_put_signed(&out, mark->successor - expected.successor);

		i += length;
		expected = deletion->marks[i - 1];
		expected.offset++;
		expected.successor = next_successor(expected.successor);
	}
	return fuse_wire_finish(&out);
}

/* A payload that is being read. */
typedef struct Decoding
{
	FuseWire wire;
	FuseClaimMode mode;
	bool has_successors;
	int left; /* marks */
	FuseMark mark;
} Decoding;

/* Reads the header. */
static inline Decoding
start_decoding(const FuseEntry *entry, const bytea *payload)
{
	Decoding decoding = {
		.wire = fuse_wire_open(entry, payload, DELETION_VERSION),
		.mark = {FUSE_NO_SUCCESSOR, entry->added_cid, FUSE_RANGE_OFFSET(entry->first_position)}};

	decoding.mode = fuse_wire_get_up_to(&decoding.wire, FUSE_CLAIM_DELETE);
	decoding.has_successors = fuse_wire_get_up_to(&decoding.wire, true);
	decoding.left = fuse_wire_get_up_to(&decoding.wire, FUSE_RANGE_SIZE);
	return decoding;
}

/* Moves the mark from the end of one run to the start of the next, and returns its length. */
static pg_attribute_always_inline int
next_run(Decoding *decoding)
{
	FuseWire *wire = &decoding->wire;
	uint64 head = fuse_wire_get_up_to(wire, FUSE_RANGE_SIZE << RUN_FLAG_BITS);
	int length = head & RUN_IS_LONG ? fuse_wire_get_up_to(wire, decoding->left) : 1;

	decoding->mark.offset += head >> RUN_FLAG_BITS;
	if (decoding->mark.offset + length > FUSE_RANGE_SIZE)
		fuse_wire_damaged(wire);
	if (head & RUN_CHANGES_CID)
		decoding->mark.cid += (CommandId) fuse_wire_get_signed(wire);
	if (decoding->has_successors)
		decoding->mark.successor =
			(FusePosition) ((uint64) decoding->mark.successor + fuse_wire_get_signed(wire));
	decoding->left -= length;
	return length;
}

void
fuse_deletion_decode(const FuseEntry *entry, const bytea *payload, FuseDeletion *deletion)
{
	Decoding decoding = start_decoding(entry, payload);
	FuseMark *next = palloc(decoding.left * sizeof(FuseMark));

	deletion->range = FUSE_RANGE_OF(entry->first_position);
	deletion->mode = decoding.mode;
	deletion->count = decoding.left;
	deletion->marks = next;
	while (decoding.left > 0)
	{
		int length = next_run(&decoding);

		if (decoding.mark.successor < FUSE_MOVED_PARTITIONS ||
			decoding.mark.successor > FUSE_MAX_POSITION)
			fuse_wire_damaged(&decoding.wire);
		for (; length > 0; length--)
		{
			*next++ = decoding.mark;
			decoding.mark.offset++;
			decoding.mark.successor = next_successor(decoding.mark.successor);
		}
	}
}

void
fuse_deletion_mark(const FuseEntry *entry, const bytea *payload, CommandId limit,
				   FuseRangeBitmap *bitmap)
{
	Decoding decoding = start_decoding(entry, payload);

	while (decoding.left > 0)
	{
		int length = next_run(&decoding);

		for (int i = 0; i < length && decoding.mark.cid < limit; i++)
			fuse_range_set(bitmap, decoding.mark.offset + i);
		decoding.mark.offset += length;
	}
}

void
fuse_deletion_add(FuseEntry *entry, const FuseDeletion *deletion)
{
	FusePosition start = FUSE_RANGE_START(deletion->range);
	bytea *payload;

	Assert(deletion->count > 0);
	entry->first_position = start + deletion->marks[0].offset;
	entry->last_position = start + deletion->marks[deletion->count - 1].offset;
	entry->row_count = deletion->count;
	entry->added_cid = InvalidCommandId;
	for (int i = 0; i < deletion->count; i++)
		entry->added_cid = Min(entry->added_cid, deletion->marks[i].cid);

	payload = encode_deletion(entry, deletion);
	fuse_manifest_add(FUSE_MANIFEST_DELETIONS, entry, payload, false);
	fuse_claim_summary_add(entry->storage, deletion);
	pfree(payload);
}

void
fuse_truncation_add(FuseStorageId storage, FusePosition last, CommandId cid)
{
	FuseEntry entry = {.storage = storage,
					   .added_cid = cid,
					   .added_by = FUSE_CAUSE_TRUNCATE,
					   .last_position = last};
	StringInfoData out;

	fuse_wire_begin(&out, DELETION_VERSION);
	fuse_manifest_add(FUSE_MANIFEST_DELETIONS, &entry, fuse_wire_finish(&out), false);
}

int
fuse_deletion_search(const FuseDeletion *deletion, int offset)
{
	int low = 0;
	int high = deletion->count;

	/* Claims mostly come in order. */
	if (high == 0 || deletion->marks[high - 1].offset < offset)
		return high;

	/* No offset repeats, so each end bounds the place, which settles it where there are no gaps. */
	low = Max(high - 1 - (deletion->marks[high - 1].offset - offset), 0);
	if (deletion->marks[low].offset >= offset)
		return low;
	high = Min(high, Max(offset - deletion->marks[0].offset, 0));
	while (low < high)
	{
		int middle = (low + high) / 2;

		if (deletion->marks[middle].offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const FuseMark *
fuse_deletion_find(const FuseDeletion *deletion, FusePosition position)
{
	int offset = FUSE_RANGE_OFFSET(position);
	int i = fuse_deletion_search(deletion, offset);

	Assert(FUSE_RANGE_OF(position) == deletion->range);
	return i < deletion->count && deletion->marks[i].offset == offset ? &deletion->marks[i] : NULL;
}
