/*
 * buffer.c
 *		The write buffer: rows on their way into blocks, and the cap on their memory.
 *
 * Open rows are heap tuples, whose headers carry their command ids.  Sealing turns them into
 * blocks, which sealed.c looks after.
 *
 * Open rows are always formed under the table's present columns: DDL seals them first.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "access/xact.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "store/metapage.h"
#include "table/manifest/survey.h"
#include "table/pending/buffer.h"
#include "table/pending/row_chunk.h"
#include "table/pending/sealed.h"
#include "table/table.h"

#define MAX_POSITIONS_AHEAD 65536

/*
 * Open rows may take ROWS_SHARE of the cap, which still holds a full block under the default
 * options.  Together with the block that is being encoded they may take ENCODING_SHARE.  The rest
 * allows for freed memory that malloc keeps.
 */
#define ROWS_SHARE (7.0 / 8)
#define ENCODING_SHARE (31.0 / 32)

typedef struct FuseRowOwner
{
	SubTransactionId subxact;
	int first_row;
} FuseRowOwner;

/* fuse.write_buffer_size, in kB */
static int write_buffer_size = 192 * 1024;

/* The memory of all tables' open rows. */
static Size buffered_bytes;

void
fuse_buffer_init(void)
{
	DefineCustomIntVariable(
		"fuse.write_buffer_size", "Sets the memory in which a connection gathers rows into blocks.",
		"It is shared by all tables that a transaction writes.", &write_buffer_size, 192 * 1024, 64,
		MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB, NULL, NULL, NULL);
}

FusePosition
fuse_take_positions(Relation rel, int64 count)
{
	FusePosition first = fuse_metapage_take_positions(rel, count);

	if (first + count > FUSE_MAX_POSITION)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("table \"%s\" has run out of positions for row versions",
							   RelationGetRelationName(rel)),
						errhint("Copy its rows into a new table.")));
	return first;
}

/* A transaction takes as many positions as it has used, so it never wastes more than half. */
FusePosition
fuse_buffer_take_run(FusePending *pending, Relation rel, int count)
{
	if (pending->end_position - pending->next_position < count)
	{
		int64 more = Max(Min(pending->positions_taken, MAX_POSITIONS_AHEAD), count);
		FusePosition first = fuse_take_positions(rel, more);

		if (first != pending->end_position)
			pending->next_position = first;
		pending->end_position = first + more;
		pending->positions_taken += more;
	}
	pending->next_position += count;
	return pending->next_position - count;
}

FusePosition
fuse_buffer_take_position(FusePending *pending, Relation rel)
{
	return fuse_buffer_take_run(pending, rel, 1);
}

void
fuse_buffer_untake_position(FusePending *pending, FusePosition position)
{
	if (pending->next_position == position + 1)
		pending->next_position = position;
}

void
fuse_buffer_return_positions(FusePending *pending, Relation rel)
{
	FusePosition first = pending->next_position;
	FusePosition end = pending->end_position;

	pending->next_position = pending->end_position = pending->positions_taken = 0;
	if (first < end)
		fuse_metapage_return_positions(rel, first, end);
}

static void
count_memory(FuseOpenRows *open, Size size)
{
	open->memory += size;
	buffered_bytes += size;
}

static void
discard_open_rows(FuseOpenRows *open)
{
	if (open->arena != NULL)
		fuse_arena_release(open->arena);
	buffered_bytes -= open->memory;
	memset(open, 0, sizeof(*open));
}

/* Drops the rows from "count" on.  Their tuples stay allocated for as long as any other does. */
static void
truncate_open_rows(FuseOpenRows *open, int count)
{
	while (open->count > count)
	{
		const FuseRow *row = &open->rows[--open->count];

		open->tuple_bytes -= row->len;
		open->data_bytes -= row->len - row->tuple->t_hoff;
	}
	while (open->nowners > 0 && open->owners[open->nowners - 1].first_row >= count)
		open->nowners--;
	if (count == 0)
		discard_open_rows(open);
}

/* Doubles an array of the open rows. */
static void *
grow_array(FuseOpenRows *open, void *array, int *capacity, Size item_size)
{
	int more = Max(*capacity, 4);

	array = array == NULL ? MemoryContextAlloc(open->arena->context, more * item_size)
						  : repalloc_huge(array, (*capacity + (Size) more) * item_size);
	*capacity += more;
	count_memory(open, more * item_size);
	return array;
}

/* Makes the array of rows ours to change.  A scan that is still open keeps the old one. */
static void
reclaim_rows(FuseOpenRows *open)
{
	if (open->arena->users > 1)
	{
		Size size = open->capacity * sizeof(FuseRow);

		open->rows = memcpy(MemoryContextAllocHuge(open->arena->context, size), open->rows,
							open->count * sizeof(FuseRow));
		count_memory(open, size);
	}
	open->lent = 0;
}

/* Makes room for one more row of the current subtransaction, and returns zeroed space for it. */
static char *
make_room(FuseOpenRows *open, Size len)
{
	SubTransactionId subxact = GetCurrentSubTransactionId();
	char *space;

	if (open->arena == NULL)
	{
		open->arena = fuse_arena_create();
		fuse_arena_keep(open->arena);
	}
	if (open->lent > open->count || (open->lent > 0 && open->count == open->capacity))
		reclaim_rows(open);
	if (open->count == open->capacity)
		open->rows = grow_array(open, open->rows, &open->capacity, sizeof(FuseRow));
	if (open->nowners == open->owners_capacity)
		open->owners = grow_array(open, open->owners, &open->owners_capacity, sizeof(FuseRowOwner));

	len = MAXALIGN(len);
	if (len > open->space_left)
	{
		Size size = Max(Min(open->memory / 4, FUSE_ROW_CHUNK_SIZE), len);

		open->space = size == FUSE_ROW_CHUNK_SIZE
						  ? fuse_row_chunk_take(open->arena->context, &open->chunks)
						  : MemoryContextAllocHuge(open->arena->context, size);
		open->space_left = size;
		count_memory(open, size);
	}
	space = memset(open->space, 0, len);
	open->space += len;
	open->space_left -= len;

	if (open->nowners == 0 || open->owners[open->nowners - 1].subxact != subxact)
		open->owners[open->nowners++] = (FuseRowOwner){subxact, open->count};
	return space;
}

/* A share of the cap, in bytes. */
static Size
share_of_cap(double share)
{
	return (Size) (share * 1024 * write_buffer_size);
}

/* Seals the tables with the most open rows until "size" more bytes fit the buffer. */
static void
relieve_pressure(Size size)
{
	while (buffered_bytes > 0 && buffered_bytes + size > share_of_cap(ROWS_SHARE))
	{
		FusePending *largest = NULL;
		dlist_iter iter;
		Relation rel;

		dlist_foreach(iter, &fuse_pendings)
		{
			FusePending *pending = dlist_container(FusePending, link, iter.cur);

			if (pending->dropped_by == InvalidSubTransactionId && pending->open.memory > 0 &&
				(largest == NULL || pending->open.memory > largest->open.memory))
				largest = pending;
		}
		if (largest == NULL)
			break;

		rel = table_open(largest->relid, NoLock);
		fuse_buffer_seal(largest, rel);
		table_close(rel, NoLock);
	}
	fuse_row_chunks_trim(share_of_cap(ROWS_SHARE) -
						 Min(buffered_bytes + size, share_of_cap(ROWS_SHARE)));
}

/*
 * Returns the values with none toasted, compressed or expanded: "values" itself if it has none, or
 * else a palloc'd copy.
 */
static Datum *
flatten_values(TupleDesc desc, const Datum *values, const bool *isnull, bool *has_nulls)
{
	Datum *flat = unconstify(Datum *, values);

	*has_nulls = false;
	for (int i = 0; i < desc->natts; i++)
	{
		struct varlena *value = (struct varlena *) DatumGetPointer(values[i]);

		if (isnull[i])
			*has_nulls = true;
		else if (TupleDescCompactAttr(desc, i)->attlen == -1 &&
				 (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value)))
		{
			if (flat == values)
				flat = memcpy(palloc(desc->natts * sizeof(Datum)), values,
							  desc->natts * sizeof(Datum));
			flat[i] = PointerGetDatum(detoast_attr(value));
		}
	}
	return flat;
}

static void
free_flat_values(TupleDesc desc, Datum *flat, const Datum *values)
{
	if (flat == values)
		return;
	for (int i = 0; i < desc->natts; i++)
	{
		if (flat[i] != values[i])
			pfree(DatumGetPointer(flat[i]));
	}
	pfree(flat);
}

Size
fuse_buffer_spare_memory(void)
{
	Size cap = share_of_cap(ENCODING_SHARE);

	return cap - Min(buffered_bytes, cap);
}

/* Pages that an earlier commit let go can be freed by now, in time to be used again. */
void
fuse_buffer_expect_block(FusePending *pending, Relation rel)
{
	bool is_first = !pending->wrote_block;

	pending->wrote_block = true;
	if (is_first && ActiveSnapshotSet() && fuse_table_auto_vacuums(rel))
		fuse_free_unused_blocks(rel);
}

/* Turns the open rows into blocks.  If more are to follow, they get the same memory. */
static void
seal_rows(FusePending *pending, Relation rel, bool more_follow)
{
	FuseOpenRows *open = &pending->open;
	dlist_head blocks = DLIST_STATIC_INIT(blocks);

	fuse_row_chunks_trim(0);
	if (open->count > FUSE_INLINE_ROWS || open->data_bytes > FUSE_INLINE_BYTES)
		fuse_buffer_expect_block(pending, rel);

	for (int i = 0; i < open->nowners; i++)
	{
		int first = open->owners[i].first_row;
		int end = i + 1 < open->nowners ? open->owners[i + 1].first_row : open->count;
		FuseSealedBlock *sealed = fuse_sealed_make(pending, rel, open->rows + first, end - first,
												   fuse_buffer_spare_memory());

		sealed->owner = open->owners[i].subxact;
		dlist_push_tail(&blocks, &sealed->link);
	}

	/* Nothing fails from here on: an error must leave each outer level's rows in one place. */
	while (!dlist_is_empty(&blocks))
	{
		dlist_node *link = dlist_pop_head_node(&blocks);

		fuse_arena_keep(dlist_container(FuseSealedBlock, link, link)->arena);
		dlist_push_tail(&pending->sealed, link);
		pending->sealed_count++;
	}

	/* The chunks can be used again only if no scan still reads these rows. */
	if (more_follow && open->arena->users == 1)
		fuse_row_chunks_spare(&open->chunks);
	discard_open_rows(open);
}

void
fuse_check_row_size(Size size)
{
	if (!AllocSizeIsValid(size))
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("row is too big: size %zu, maximum size %zu", size, (Size) MaxAllocSize),
				 errdetail("A row of a fuse table is limited to 1 GB, uncompressed.")));
}

void
fuse_buffer_append(FusePending *pending, Relation rel, const Datum *values, const bool *isnull,
				   FusePosition position, FusePosition row_id, CommandId cid)
{
	TupleDesc desc = RelationGetDescr(rel);
	FuseOpenRows *open = &pending->open;
	bool has_nulls;
	Datum *flat = flatten_values(desc, values, isnull, &has_nulls);
	Size data_len = heap_compute_data_size(desc, flat, unconstify(bool *, isnull));
	Size header_len = MAXALIGN(SizeofHeapTupleHeader + (has_nulls ? BITMAPLEN(desc->natts) : 0));
	HeapTupleHeader tuple;

	fuse_check_row_size(header_len + data_len);
	if (open->count > 0 && (open->count >= pending->options.row_per_block ||
							open->data_bytes + data_len > pending->options.block_size_threshold))
	{
		seal_rows(pending, rel, true);
		if (pending->sealed_count >= pending->options.block_per_segment)
			fuse_sealed_register(pending, rel);
	}
	if (header_len + data_len > open->space_left)
		relieve_pressure(header_len + data_len);
	if (open->count == 0)
		pending->options = fuse_table_write_options(rel);

	tuple = (HeapTupleHeader) make_room(open, header_len + data_len);
	HeapTupleHeaderSetNatts(tuple, desc->natts);
	HeapTupleHeaderSetCmin(tuple, cid);
	tuple->t_hoff = header_len;
	heap_fill_tuple(desc, flat, unconstify(bool *, isnull), (char *) tuple + header_len, data_len,
					&tuple->t_infomask, has_nulls ? tuple->t_bits : NULL);

	Assert(open->count == 0 || open->rows[open->count - 1].position < position);
	open->rows[open->count++] = (FuseRow){position, row_id, tuple, header_len + data_len};
	open->data_bytes += data_len;
	open->tuple_bytes += header_len + data_len;
	open->last_cid = Max(open->last_cid, cid);
	free_flat_values(desc, flat, values);
}

bool
fuse_buffer_withdraw(FusePending *pending, FusePosition position)
{
	FuseOpenRows *open = &pending->open;

	if (open->count == 0 || open->rows[open->count - 1].position != position)
		return false;
	truncate_open_rows(open, open->count - 1);
	return true;
}

void
fuse_buffer_seal(FusePending *pending, Relation rel)
{
	seal_rows(pending, rel, false);
}

void
fuse_buffer_hand_up(FusePending *pending, SubTransactionId child, SubTransactionId parent)
{
	FuseOpenRows *open = &pending->open;
	FuseRowOwner *last = open->nowners > 0 ? &open->owners[open->nowners - 1] : NULL;

	if (last != NULL && last->subxact >= child)
	{
		if (parent == InvalidSubTransactionId)
			truncate_open_rows(open, last->first_row);
		else if (open->nowners > 1 && last[-1].subxact == parent)
			open->nowners--;
		else
			last->subxact = parent;
	}
	if (open->count == 0)
		discard_open_rows(open);
	fuse_sealed_hand_up(pending, child, parent);
}

const FuseRow *
fuse_buffer_find(FusePending *pending, FusePosition position)
{
	return fuse_rows_find(pending->open.rows, pending->open.count, position);
}

/*
 * The open rows of the commands before "limit", as a segment; NULL if there are none.  Mostly those
 * are all, and then this takes no time, however many there are.
 */
static FuseSegment *
describe_open_rows(FusePending *pending, CommandId limit)
{
	FuseOpenRows *open = &pending->open;
	FuseBlock block = {.format = FUSE_BLOCK_INLINE, .group_count = 1};
	FuseSegment *segment;
	int64 tuple_bytes = 0;

	if (open->last_cid < limit)
	{
		block.rows = open->rows;
		block.row_count = open->count;
		block.bytes_uncompressed = open->data_bytes;
		tuple_bytes = open->tuple_bytes;
		open->lent = Max(open->lent, open->count);
	}
	else
	{
		FuseRow *rows = palloc_extended(open->count * sizeof(FuseRow), MCXT_ALLOC_HUGE);

		block.rows = rows;
		for (const FuseRow *row = open->rows; row < open->rows + open->count; row++)
		{
			if (fuse_row_command(row) >= limit)
				continue;
			rows[block.row_count++] = *row;
			block.bytes_uncompressed += row->len - row->tuple->t_hoff;
			tuple_bytes += row->len;
		}
	}
	if (block.row_count == 0)
		return NULL;

	block.first_position = block.rows[0].position;
	block.last_position = block.rows[block.row_count - 1].position;
	segment = palloc(sizeof(FuseSegment));
	*segment = (FuseSegment){.entry = {.storage = pending->storage,
									   .added = fuse_current_xid(),
									   .added_by = FUSE_CAUSE_WRITE,
									   .first_position = block.first_position,
									   .last_position = block.last_position,
									   .row_count = block.row_count,
									   .block_count = 1,
									   .bytes_uncompressed = block.bytes_uncompressed,
									   .bytes_compressed = tuple_bytes},
							 .blocks = memcpy(palloc(sizeof(FuseBlock)), &block, sizeof(FuseBlock)),
							 .ncommands = FUSE_COMMANDS_IN_ROWS};
	return segment;
}

List *
fuse_buffer_segments(FusePending *pending, CommandId limit, List *segments)
{
	FuseSegment *buffered = describe_open_rows(pending, limit);
	dlist_iter iter;

	dlist_foreach(iter, &pending->sealed)
	{
		FuseSealedBlock *sealed = dlist_container(FuseSealedBlock, link, iter.cur);

		if (sealed->segment.entry.added_cid < limit)
		{
			fuse_arena_pin(sealed->arena);
			segments = lappend(segments, &sealed->segment);
		}
	}

	if (buffered != NULL)
	{
		fuse_arena_pin(pending->open.arena);
		segments = lappend(segments, buffered);
	}
	return segments;
}
