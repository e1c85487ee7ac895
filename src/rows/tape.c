/*
 * tape.c
 *		A tape is a row set until that outgrows its allowance.  From then on the set only gathers the
 *		next chunk, and an index in memory tells where each chunk lies in the file.
 *
 * Chunks are read whole and in any order, so that needs no buffer.  They are written several at a time,
 * which costs the kernel less.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "rows/tape.h"

#define CHUNKS_PER_WRITE 8
#define MAX_WRITE_BYTES ((Size) 256 * 1024)

/* Where a chunk begins. */
typedef struct Place
{
	int64 row;
	off_t offset;
} Place;

struct FuseTape
{
	MemoryContext context;
	Size allowance;
	Size chunk_bytes;
	uint64 *spilled;
	int64 count;
	FuseRowSet *set;
	List *cursors;

	bool has_spilled;
	File file;		/* 0 until it is needed */
	int chunk_rows; /* that should fit, by the size of the last */
	StringInfoData packed;
	StringInfoData unwritten;
	int64 nchunks;
	Place *places; /* of each chunk, and of their end */
	FuseRegion places_region;
};

FuseTape *
fuse_tape_create(TupleDesc desc, Size allowance, Size chunk_bytes, uint64 *spilled)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse tape", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FuseTape *tape = palloc0(sizeof(FuseTape));

	tape->context = context;
	tape->allowance = allowance;
	tape->chunk_bytes = chunk_bytes;
	tape->spilled = spilled;
	tape->set = fuse_row_set_create(desc, false);
	tape->places = fuse_region_reserve(&tape->places_region, context, 0, sizeof(Place));
	tape->places[0] = (Place){0};
	tape->chunk_rows = FUSE_BATCH_ROWS;
	initStringInfo(&tape->packed);
	initStringInfo(&tape->unwritten);
	MemoryContextSwitchTo(caller);
	return tape;
}

/* ---- Writing ---- */

/* Writes the latest chunks. */
static void
write_out(FuseTape *tape, StringInfo chunks)
{
	off_t offset = tape->places[tape->nchunks].offset - chunks->len;

	if (chunks->len == 0)
		return;
	if (tape->file == 0)
	{
		PrepareTempTablespaces();
		tape->file = OpenTemporaryFile(false);
	}
	if (FileWrite(tape->file, chunks->data, chunks->len, offset, WAIT_EVENT_BUFFILE_WRITE) !=
		chunks->len)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", FilePathName(tape->file)));
	resetStringInfo(chunks);
}

static void
end_chunk(FuseTape *tape)
{
	StringInfo packed = &tape->packed;
	Place place = tape->places[tape->nchunks];
	Size write_bytes = Min(tape->chunk_bytes * CHUNKS_PER_WRITE, MAX_WRITE_BYTES);
	Size fitting;

	CHECK_FOR_INTERRUPTS();
	fuse_row_set_pack(tape->set, packed);
	if ((Size) tape->unwritten.len + packed->len >= write_bytes)
		write_out(tape, &tape->unwritten);

	tape->nchunks++;
	tape->places = fuse_region_reserve(&tape->places_region, tape->context,
									   tape->nchunks * sizeof(Place), sizeof(Place));
	tape->places[tape->nchunks] = (Place){place.row + tape->set->count, place.offset + packed->len};
	*tape->spilled += packed->len;
	fitting = tape->chunk_bytes / 4 * 3 * tape->set->count / packed->len;
	tape->chunk_rows = (int) Min(fitting + 1, FUSE_BATCH_ROWS);
	fuse_row_set_clear(tape->set);

	if ((Size) packed->len >= write_bytes)
		write_out(tape, packed);
	else
		appendBinaryStringInfo(&tape->unwritten, packed->data, packed->len);
}

/* Filling a set to its very limit takes many small steps, so a chunk usually ends a little short. */
static void
add_to_chunks(FuseTape *tape, FuseBatch *batch, const uint16 *rows, int count)
{
	FuseRowSet *set = tape->set;

	while (count > 0)
	{
		int added = fuse_row_set_add(set, batch, rows, Min(count, tape->chunk_rows - set->count),
									 tape->chunk_bytes, 0);

		rows += added;
		count -= added;
		if (count > 0 || set->count == tape->chunk_rows)
			end_chunk(tape);
	}
}

/* Moves the rows so far to the file. */
static void
start_spilling(FuseTape *tape)
{
	MemoryContext temporary =
		AllocSetContextCreate(tape->context, "fuse tape spill", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(temporary);
	FuseRowSet *set = tape->set;
	FuseRowReader *reader = fuse_row_reader_create(set->desc);
	FuseArrayWriter *columns = palloc(set->desc->natts * sizeof(FuseArrayWriter));

	fuse_row_reader_open(reader, set);
	MemoryContextSwitchTo(tape->context);
	for (int i = 0; i < set->desc->natts; i++)
	{
		columns[i] = set->columns[i];
		fuse_array_writer_init(&set->columns[i], TupleDescAttr(set->desc, i), false);
	}
	MemoryContextSwitchTo(caller);
	set->count = 0;
	tape->has_spilled = true;

	for (uint32 first = 0; first < reader->count; first += FUSE_BATCH_ROWS)
	{
		FuseBatch *batch = fuse_row_reader_slice(reader, first, reader->count);

		add_to_chunks(tape, batch, batch->selection.rows, batch->count);
	}
	for (int i = 0; i < set->desc->natts; i++)
		fuse_array_release(&columns[i]);
	MemoryContextDelete(temporary);
}

void
fuse_tape_add(FuseTape *tape, FuseBatch *batch, const uint16 *rows, int count)
{
	int added = 0;

	tape->count += count;
	if (!tape->has_spilled)
		added = fuse_row_set_add(tape->set, batch, rows, count, tape->allowance, 0);
	if (added < count && !tape->has_spilled)
		start_spilling(tape);
	add_to_chunks(tape, batch, rows + added, count - added);
}

void
fuse_tape_end_writing(FuseTape *tape)
{
	if (tape->has_spilled && tape->set->count > 0)
		end_chunk(tape);
	write_out(tape, &tape->unwritten);
}

int64
fuse_tape_rows(const FuseTape *tape)
{
	return tape->count;
}

bool
fuse_tape_has_spilled(const FuseTape *tape)
{
	return tape->has_spilled;
}

Size
fuse_tape_memory(const FuseTape *tape)
{
	return fuse_row_set_memory(tape->set);
}

Size
fuse_tape_largest_chunk(const FuseTape *tape, Size row_overhead)
{
	Size largest = 0;

	for (const Place *place = tape->places; place < tape->places + tape->nchunks; place++)
		largest = Max(largest, (Size) (place[1].offset - place[0].offset) +
								   (place[1].row - place[0].row) * row_overhead);
	return largest;
}

void
fuse_tape_clear(FuseTape *tape)
{
	ListCell *cell;

	fuse_row_set_clear(tape->set);
	resetStringInfo(&tape->unwritten);
	tape->count = tape->nchunks = 0;
	tape->has_spilled = false;
	foreach(cell, tape->cursors)
		((FuseTapeCursor *) lfirst(cell))->end = 0;
}

void
fuse_tape_free(FuseTape *tape)
{
	if (tape->file != 0)
		FileClose(tape->file);
	MemoryContextDelete(tape->context);
}

/* ---- Reading ---- */

FuseTapeCursor *
fuse_tape_cursor(FuseTape *tape)
{
	MemoryContext caller = MemoryContextSwitchTo(tape->context);
	FuseTapeCursor *cursor = palloc0(sizeof(FuseTapeCursor));

	cursor->tape = tape;
	cursor->rows = fuse_row_reader_create(tape->set->desc);
	tape->cursors = lappend(tape->cursors, cursor);
	MemoryContextSwitchTo(caller);
	return cursor;
}

/* The place of the chunk that has a row. */
static const Place *
find_chunk(const FuseTape *tape, int64 row)
{
	int64 low = 0;
	int64 high = tape->nchunks;

	Assert(row < tape->places[high].row);
	while (high - low > 1)
	{
		int64 middle = (low + high) / 2;

		if (tape->places[middle].row <= row)
			low = middle;
		else
			high = middle;
	}
	return &tape->places[low];
}

void
fuse_tape_load(FuseTapeCursor *cursor, int64 row)
{
	FuseTape *tape = cursor->tape;
	const Place *place;
	int size;
	int got;

	Assert(row >= 0 && row < tape->count);
	CHECK_FOR_INTERRUPTS();
	if (!tape->has_spilled)
	{
		fuse_row_reader_open(cursor->rows, tape->set);
		cursor->first = 0;
		cursor->end = tape->count;
		return;
	}

	place = find_chunk(tape, row);
	size = (int) (place[1].offset - place[0].offset);
	got = (int) FileRead(tape->file, fuse_region_reserve(&cursor->buffer, tape->context, 0, size),
						 size, place->offset, WAIT_EVENT_BUFFILE_READ);
	if (got < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", FilePathName(tape->file)));
	if (got < size)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
				errmsg("temporary file ends after %d of %d bytes", got, size));
	fuse_row_reader_unpack(cursor->rows, cursor->buffer.data);
	cursor->first = place[0].row;
	cursor->end = place[1].row;
}

FuseBatch *
fuse_tape_read(FuseTapeCursor *cursor, int64 first, int64 end)
{
	uint32 start = fuse_tape_reach(cursor, first);

	return fuse_row_reader_slice(cursor->rows, start,
								 (uint32) (Min(end, cursor->end) - cursor->first));
}
