/*
 * spill.c
 *		A join whose build side doesn't fit in memory is done one partition at a time.
 *
 * Both sides are divided by the leading bits of their keys' hash, so a row's matches are all in the
 * partition with its number.  A partition that is still too large is divided again by the next bits.  Rows
 * with a NULL key match nothing, and are dealt out evenly.
 *
 * Dividing doesn't help if most of a partition has one key, or if the join has no keys.  Its build rows
 * are then taken in slices that fit, and each slice meets all its probe rows, for which we keep a bit
 * that says whether they have had a match.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "executor/join/spill.h"
#include "rows/collection.h"
#include "vector/selection.h"

/* The hash bits that are good for partitions. */
#define HASH_BITS 32

/* A partition that has kept this share of its parent's rows isn't divided again. */
#define UNDIVIDED_SHARE 0.9

#define FLAG_BYTES (FUSE_BATCH_ROWS / BITS_PER_BYTE)

/* Both sides of one set of partitions. */
typedef struct Level
{
	FuseCollection *build;
	FuseCollection *probe;
	FuseCollectionReader *build_reader;
	FuseCollectionReader *probe_reader;
	int bits;
	int used_bits;	 /* with those of the parents */
	uint64 all_rows; /* of the build side, if this process has written them all; or 0 */
	int partition;	 /* the one being read, or -1 */
	struct Level *parent;
} Level;

typedef struct JoinSpill
{
	MemoryContext context;
	Level *level; /* the innermost */
	uint32 dealt; /* rows with a NULL key */

	/* The first build rows of the partition that are in no table yet; NULL after its last slice. */
	FuseBatch *rest;
	bool is_sliced;
	FuseRegion flags; /* FLAG_BYTES for each probe batch */
	Size flagged;	  /* batches that have some */
	Size batches;	  /* that the present slice has met */
} JoinSpill;

/* ---- Writing ---- */

static FuseCollection *
make_collection(FuseJoin *join, const JoinSide *side, const Level *level)
{
	bool is_shared = join->op.team != NULL && level->parent == NULL;
	MemoryContext caller = MemoryContextSwitchTo(join->spill->context);
	FuseExchange exchange = {0};
	FuseCollection *collection;

	if (is_shared)
		exchange = fuse_team_exchange(join->op.team, side == &join->probe);
	collection = fuse_collection_create(side->desc, 1 << level->bits, is_shared ? &exchange : NULL,
										join->limit / 2, 0, &join->op.usage.spilled);
	MemoryContextSwitchTo(caller);
	return collection;
}

/* Aims at partitions of half the limit, so that an estimate can be somewhat low.  A team must agree. */
static int
choose_bits(const FuseJoin *join, double rows)
{
	const Plan *plan = fuse_input_node(join->build.input)->plan;
	double partitions = 2 * rows * (plan->plan_width + FUSE_JOIN_INDEX_BYTES) / join->limit;
	int least = join->op.team != NULL ? pg_ceil_log2_32(4 * join->op.team->size) : 3;

	if (join->build.keys.count == 0)
		return 0;
	return Min(Max(pg_ceil_log2_32((uint32) Min(partitions + 1, FUSE_MAX_PARTITIONS)), least),
			   fuse_collection_max_bits(join->limit / 2));
}

/* Starts a level, and moves the rows in memory to it. */
static void
push_level(FuseJoin *join, double expected_rows)
{
	JoinSpill *spill = join->spill;
	Level *level = MemoryContextAllocZero(spill->context, sizeof(Level));
	FuseRowReader *reader = join->table->rows;

	level->bits = choose_bits(join, expected_rows);
	level->used_bits = level->bits + (spill->level != NULL ? spill->level->used_bits : 0);
	level->partition = -1;
	level->parent = spill->level;
	level->build = make_collection(join, &join->build, level);
	level->build_reader = fuse_collection_reader(level->build);
	spill->level = level;

	fuse_operator_note_memory(&join->op, fuse_row_set_memory(join->rows));
	fuse_row_reader_open(reader, join->rows);
	for (uint32 row = 0; row < reader->count; row += FUSE_BATCH_ROWS)
		fuse_spill_add(join, &join->build, fuse_row_reader_slice(reader, row, reader->count));
	fuse_row_set_release(join->rows);
}

void
fuse_spill_begin(FuseJoin *join)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse join spill", ALLOCSET_SMALL_SIZES);

	join->spill = MemoryContextAllocZero(context, sizeof(JoinSpill));
	join->spill->context = context;
	push_level(join, fuse_input_node(join->build.input)->plan->plan_rows *
						 (join->op.team != NULL ? join->op.team->size : 1));
}

void
fuse_spill_begin_probe(FuseJoin *join)
{
	Level *level = join->spill->level;

	level->probe = make_collection(join, &join->probe, level);
	level->probe_reader = fuse_collection_reader(level->probe);
	level->partition = -1;
}

void
fuse_spill_add(FuseJoin *join, JoinSide *side, FuseBatch *batch)
{
	Level *level = join->spill->level;
	FuseSelection *selection = &batch->selection;
	int mask = (1 << level->bits) - 1;
	uint8 partitions[FUSE_BATCH_ROWS];
	FuseSelection keyed;
	const uint64 *hashes;

	fuse_selection_slice(&keyed, selection, 0, selection->count);
	fuse_join_keys_drop_nulls(&side->keys, batch, &keyed);
	if (side == &join->probe && !KEEPS_PROBE(join))
		fuse_selection_slice(selection, &keyed, 0, keyed.count);
	if (selection->count == 0)
		return;

	for (int i = 0; keyed.count < selection->count && i < selection->count; i++)
		partitions[selection->rows[i]] = join->spill->dealt++ & mask;
	hashes = fuse_join_keys_hash(&side->keys, batch, &keyed)->values;
	for (int i = 0; i < keyed.count; i++)
		partitions[keyed.rows[i]] = (hashes[keyed.rows[i]] >> 1 >> (63 - level->used_bits)) & mask;
	fuse_collection_scatter(side == &join->probe ? level->probe : level->build, partitions, batch);
}

void
fuse_spill_end_side(FuseJoin *join, JoinSide *side)
{
	Level *level = join->spill->level;

	fuse_collection_end_writing(side == &join->probe ? level->probe : level->build);
}

FuseBatch *
fuse_spill_reread_build(FuseJoin *join)
{
	Level *level = join->spill->level;
	FuseBatch *batch;

	while ((batch = fuse_collection_read(level->build_reader)) == NULL &&
		   level->partition + 1 < 1 << level->bits)
		fuse_collection_seek(level->build_reader, ++level->partition);
	return batch;
}

/* ---- Reading ---- */

static void
pop_level(JoinSpill *spill)
{
	Level *level = spill->level;

	fuse_collection_free(level->build);
	if (level->probe != NULL)
		fuse_collection_free(level->probe);
	spill->level = level->parent;
	pfree(level);
}

/* Moves to the start of the next partition, at whichever level has one. */
static bool
next_partition(JoinSpill *spill)
{
	while (spill->level != NULL)
	{
		Level *level = spill->level;

		if (level->partition >= 0)
		{
			fuse_collection_discard(level->build, level->partition);
			fuse_collection_discard(level->probe, level->partition);
		}
		level->partition = fuse_collection_claim(level->build);
		if (level->partition >= 0)
		{
			fuse_collection_seek(level->build_reader, level->partition);
			spill->rest = fuse_collection_read(level->build_reader);
			spill->is_sliced = false;
			spill->flagged = 0;
			return true;
		}
		pop_level(spill);
	}
	return false;
}

/* Reads as many of the partition's remaining build rows as fit. */
static void
load_rows(FuseJoin *join)
{
	JoinSpill *spill = join->spill;

	fuse_join_table_clear(join->table);
	fuse_row_set_clear(join->rows);
	while (spill->rest != NULL)
	{
		FuseSelection *selection = &spill->rest->selection;
		int added = fuse_row_set_add(join->rows, spill->rest, selection->rows, selection->count,
									 join->limit, FUSE_JOIN_INDEX_BYTES);

		selection->count -= added;
		memmove(selection->rows, selection->rows + added, selection->count * sizeof(uint16));
		if (selection->count > 0)
			return;
		spill->rest = fuse_collection_read(spill->level->build_reader);
	}
}

static bool
is_worth_dividing(const FuseJoin *join)
{
	const Level *level = join->spill->level;

	return !join->spill->is_sliced && level->bits > 0 &&
		   level->used_bits + FUSE_MAX_PARTITION_BITS <= HASH_BITS &&
		   (level->all_rows == 0 || fuse_collection_rows(level->build, level->partition) <
										UNDIVIDED_SHARE * level->all_rows);
}

/* Divides the partition, whose first build rows are in memory, into a new level. */
static void
divide_partition(FuseJoin *join)
{
	JoinSpill *spill = join->spill;
	Level *parent = spill->level;
	FuseBatch *batch;

	push_level(join, (double) fuse_collection_rows(parent->build, parent->partition));
	for (batch = spill->rest; batch != NULL; batch = fuse_collection_read(parent->build_reader))
		fuse_spill_add(join, &join->build, batch);
	fuse_spill_end_side(join, &join->build);
	for (int i = 0; i < 1 << spill->level->bits; i++)
		spill->level->all_rows += fuse_collection_rows(spill->level->build, i);

	fuse_spill_begin_probe(join);
	fuse_collection_seek(parent->probe_reader, parent->partition);
	while ((batch = fuse_collection_read(parent->probe_reader)) != NULL)
		fuse_spill_add(join, &join->probe, batch);
	fuse_spill_end_side(join, &join->probe);
	spill->rest = NULL;
}

static void
index_slice(FuseJoin *join)
{
	FuseRowReader *reader = join->table->rows;

	fuse_key_ranges_clear(join->table->ranges, join->build.keys.count);
	fuse_row_reader_open(reader, join->rows);
	for (uint32 row = 0; row < reader->count; row += FUSE_BATCH_ROWS)
	{
		FuseBatch *batch = fuse_row_reader_slice(reader, row, reader->count);

		fuse_join_keys_drop_nulls(&join->build.keys, batch, &batch->selection);
		fuse_key_ranges_extend(join->table->ranges, &join->build.keys, batch, &batch->selection);
	}
	index_rows(join, join->limit);
}

bool
fuse_spill_next_table(FuseJoin *join)
{
	JoinSpill *spill = join->spill;

	for (;;)
	{
		if (spill->rest == NULL && !next_partition(spill))
			return false;
		load_rows(join);
		if (spill->rest != NULL && is_worth_dividing(join))
			divide_partition(join);
		else if (join->rows->count > 0 || KEEPS_PROBE(join))
			break;
	}
	spill->is_sliced |= spill->rest != NULL;
	spill->batches = 0;
	index_slice(join);
	fuse_collection_seek(spill->level->probe_reader, spill->level->partition);
	return true;
}

FuseBatch *
fuse_spill_next_probe(FuseJoin *join, uint8 *matched)
{
	JoinSpill *spill = join->spill;
	FuseBatch *batch = fuse_collection_read(spill->level->probe_reader);

	if (batch == NULL)
		return NULL;
	if (spill->batches++ >= spill->flagged)
		memset(matched, false, batch->count);
	else
	{
		const uint8 *flags = (uint8 *) spill->flags.data + (spill->batches - 1) * FLAG_BYTES;

		for (int row = 0; row < batch->count; row++)
			matched[row] = (flags[row / 8] >> (row % 8)) & 1;
	}
	return batch;
}

bool
fuse_spill_has_more(const FuseJoin *join)
{
	return join->spill != NULL && join->spill->rest != NULL;
}

void
fuse_spill_save_matched(FuseJoin *join, const uint8 *matched, int count)
{
	JoinSpill *spill = join->spill;
	uint8 *flags =
		fuse_region_reserve(&spill->flags, spill->context, spill->flagged * FLAG_BYTES, FLAG_BYTES);

	Assert(spill->batches <= spill->flagged + 1);
	spill->flagged = Max(spill->flagged, spill->batches);
	flags = memset(flags + (spill->batches - 1) * FLAG_BYTES, 0, FLAG_BYTES);
	for (int row = 0; row < count; row++)
		flags[row / 8] |= matched[row] << (row % 8);
}

void
fuse_spill_free(FuseJoin *join)
{
	if (join->spill == NULL)
		return;
	while (join->spill->level != NULL)
		pop_level(join->spill);
	MemoryContextDelete(join->spill->context);
	join->spill = NULL;
}
