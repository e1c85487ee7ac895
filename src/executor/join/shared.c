/*
 * shared.c
 *		A team builds one join table in shared memory, in the phases below.
 *
 * Each member first collects its share of the build side privately, since nobody knows yet how large the
 * arrays must be.  The members pool their allowances of memory.  If the rows outgrow the pool, all go to
 * shared partitions, and so do the probe rows.  Each member then joins whole partitions by itself.
 *
 * Nobody waits once probing has begun, unless the join returns nothing until it ends.  In a right or full
 * join, whoever finishes probing last is left to return the unmatched rows.
 */
#include "postgres.h"

#include "executor/join/build.h"
#include "executor/join/shared.h"
#include "executor/join/spill.h"

typedef enum Phase
{
	PHASE_COLLECT,
	PHASE_CONVERT, /* each brings its arrays to the format that suits them all */
	PHASE_ALLOCATE,
	PHASE_COPY,
	PHASE_INDEX,
	PHASE_PROBE,
	PHASE_UNMATCHED,

	/* In place of all but the first, if the rows don't fit. */
	PHASE_SPILL_BUILD = PHASE_CONVERT,
	PHASE_SPILL_PROBE
} Phase;

/* It is followed by each member's summary, the formats of its arrays, and their converted shapes. */
typedef struct SharedJoin
{
	pg_atomic_uint64 memory; /* that the members' rows take */
	pg_atomic_uint64 rows;
	pg_atomic_uint32 has_spilled;
	pg_atomic_uint32 has_chains;
	pg_atomic_uint32 next_unmatched;
	dsa_pointer table;
} SharedJoin;

static inline SharedJoin *
shared_of(const FuseJoin *join)
{
	return join->op.team->memory;
}

static Size
formats_size(const FuseJoin *join)
{
	return MAXALIGN(join->build.desc->natts * sizeof(FuseArrayFormat));
}

static Size
member_size(const FuseJoin *join)
{
	return summary_size(join) + formats_size(join) +
		   join->build.desc->natts * sizeof(FuseArrayShape);
}

static BuildSummary *
summary_of(const FuseJoin *join, int member)
{
	return (BuildSummary *) ((char *) (shared_of(join) + 1) + member * member_size(join));
}

static FuseArrayFormat *
formats_of(const FuseJoin *join, int member)
{
	return (FuseArrayFormat *) ((char *) summary_of(join, member) + summary_size(join));
}

static FuseArrayShape *
shapes_of(const FuseJoin *join, int member)
{
	return (FuseArrayShape *) ((char *) formats_of(join, member) + formats_size(join));
}

Size
fuse_join_shared_size(FuseOperator *op, int members)
{
	return sizeof(SharedJoin) + members * member_size((FuseJoin *) op);
}

void
fuse_join_share(FuseJoin *join, bool again)
{
	FuseTeam *team = join->op.team;
	SharedJoin *shared = shared_of(join);

	if (again && DsaPointerIsValid(shared->table))
		dsa_free(team->area, shared->table);
	memset(shared, 0, fuse_join_shared_size(&join->op, team->size));
	pg_atomic_init_u64(&shared->memory, 0);
	pg_atomic_init_u64(&shared->rows, 0);
	pg_atomic_init_u32(&shared->has_spilled, false);
	pg_atomic_init_u32(&shared->has_chains, false);
	pg_atomic_init_u32(&shared->next_unmatched, 0);
	shared->table = InvalidDsaPointer;
	for (int member = 0; member < team->size; member++)
		fuse_join_summary_clear(join, summary_of(join, member));
}

/* ---- Collecting ---- */

static Size
pooled_limit(const FuseJoin *join)
{
	return Min(join->limit, SIZE_MAX / 2 / join->op.team->size) * join->op.team->size;
}

/* Stores a batch within what the other members leave of the pool. */
static void
store_batch(FuseJoin *join, FuseBatch *batch, Size *own)
{
	SharedJoin *shared = shared_of(join);
	Size others = pg_atomic_read_u64(&shared->memory) - *own;
	Size limit = pooled_limit(join) - Min(others, pooled_limit(join));
	Size memory;

	if (pg_atomic_read_u32(&shared->has_spilled) ||
		pg_atomic_add_fetch_u64(&shared->rows, batch->selection.count) > FUSE_MAX_SET_ROWS)
		limit = 0;
	fuse_join_store(join, batch, limit);
	if (join->spill != NULL)
	{
		pg_atomic_write_u32(&shared->has_spilled, true);
		return;
	}
	memory = fuse_row_set_memory(join->rows) + join->rows->count * (Size) FUSE_JOIN_INDEX_BYTES;
	pg_atomic_fetch_add_u64(&shared->memory, (int64) memory - (int64) *own);
	*own = memory;
}

static void
collect_share(FuseJoin *join)
{
	int member = join->op.team->member;
	FuseBatch *batch;
	Size memory = 0;

	fuse_join_summary_clear(join, join->summary);
	while ((batch = fuse_join_next_build(join)) != NULL)
		store_batch(join, batch, &memory);
	memcpy(summary_of(join, member), join->summary, summary_size(join));
	for (int i = 0; i < join->build.desc->natts; i++)
		formats_of(join, member)[i] = fuse_array_format(&join->rows->columns[i]);
}

static void
add_up_summaries(FuseJoin *join)
{
	BuildSummary *total = join->summary;

	fuse_join_summary_clear(join, total);
	for (int member = 0; member < join->op.team->size; member++)
	{
		const BuildSummary *part = summary_of(join, member);

		total->rows += part->rows;
		total->has_null_key |= part->has_null_key;
		for (int key = 0; key < join->build.keys.count; key++)
		{
			total->ranges[key].least = Min(total->ranges[key].least, part->ranges[key].least);
			total->ranges[key].greatest =
				Max(total->ranges[key].greatest, part->ranges[key].greatest);
		}
	}
}

/* ---- Assembling ---- */

static FuseArrayFormat
common_format(const FuseJoin *join, int column)
{
	FuseArrayFormat format = {.rep = FUSE_REP_BOOL, .scale = -1};

	for (int member = 0; member < join->op.team->size; member++)
	{
		if (summary_of(join, member)->rows > 0)
			format = fuse_array_format_union(format, formats_of(join, member)[column]);
	}
	return format;
}

static void
convert_share(FuseJoin *join)
{
	for (int i = 0; join->rows->count > 0 && i < join->build.desc->natts; i++)
	{
		fuse_array_convert(&join->rows->columns[i], common_format(join, i));
		shapes_of(join, join->op.team->member)[i] = join->rows->columns[i].array.shape;
	}
}

/* The shape of a column's parts from the members before one. */
static FuseArrayShape
shape_before(const FuseJoin *join, int column, int end)
{
	FuseArrayShape shape = {.format = common_format(join, column)};

	for (int member = 0; member < end; member++)
		fuse_array_shape_add(&shape, &shapes_of(join, member)[column]);
	return shape;
}

/* Plans the table, which all members do alike.  Sets the shapes of its arrays, and returns its size. */
static Size
plan_table(FuseJoin *join, FuseArrayShape *shapes)
{
	Size used = Min(pg_atomic_read_u64(&shared_of(join)->memory), pooled_limit(join));
	Size size = 0;

	for (int i = 0; i < join->build.desc->natts; i++)
	{
		shapes[i] = shape_before(join, i, join->op.team->size);
		size += fuse_array_size(&shapes[i]);
	}
	memcpy(join->table->ranges, join->summary->ranges,
		   join->build.keys.count * sizeof(FuseKeyRange));
	return size + fuse_join_table_plan(join->table, join->summary->rows,
									   (pooled_limit(join) - used) / join->op.team->size);
}

static void
copy_share(FuseJoin *join)
{
	for (int i = 0; i < join->build.desc->natts; i++)
	{
		FuseArrayShape before = shape_before(join, i, join->op.team->member);

		fuse_array_place(&join->table->rows->arrays[i], &before, &join->rows->columns[i].array);
	}
	fuse_row_set_release(join->rows);
}

/* Goes through the phases from this one to the end of indexing.  Only a collector has rows of its own. */
static void
assemble(FuseJoin *join, Phase phase)
{
	FuseTeam *team = join->op.team;
	SharedJoin *shared = shared_of(join);
	FuseJoinTable *table = join->table;
	FuseArrayShape *shapes = palloc(join->build.desc->natts * sizeof(FuseArrayShape));
	uint32 first = 0;
	uint32 end;
	bool elected = false;
	Size size;

	for (int member = 0; member < team->member; member++)
		first += summary_of(join, member)->rows;
	end = first + join->rows->count;

	if (phase <= PHASE_CONVERT)
	{
		convert_share(join);
		elected = fuse_team_wait(team);
	}
	size = plan_table(join, shapes);
	if (elected)
		shared->table = dsa_allocate_extended(team->area, size, DSA_ALLOC_HUGE);
	if (phase <= PHASE_ALLOCATE)
		fuse_team_wait(team);

	fuse_join_table_open(
		table,
		fuse_row_reader_open_at(table->rows, shapes, dsa_get_address(team->area, shared->table)));
	table->rows->count = table->count;
	if (phase <= PHASE_COPY)
	{
		copy_share(join);
		fuse_join_table_prepare(table, first, end);
		fuse_team_wait(team);
	}

	fuse_join_table_index(table, first, end, true);
	if (table->has_chains)
		pg_atomic_write_u32(&shared->has_chains, true);
	fuse_join_announce_table(join);
	if (phase <= PHASE_INDEX)
		fuse_team_wait(team);
	table->has_chains = pg_atomic_read_u32(&shared->has_chains);

	fuse_operator_note_memory(&join->op, size);
	join->tables_built++;
	pfree(shapes);
}

/* A member that comes after a side has been written only takes its part in the reading. */
static void
spill_both_sides(FuseJoin *join, Phase phase)
{
	if (join->spill == NULL)
		fuse_spill_begin(join);
	fuse_spill_end_side(join, &join->build);
	if (phase <= PHASE_SPILL_BUILD)
		fuse_team_wait(join->op.team);

	if (phase <= PHASE_SPILL_PROBE)
	{
		fuse_join_spill_probe_side(join);
		fuse_team_wait(join->op.team);
	}
	else
	{
		fuse_spill_begin_probe(join);
		fuse_spill_end_side(join, &join->probe);
	}
}

bool
fuse_join_build_shared(FuseJoin *join)
{
	FuseTeam *team = join->op.team;
	Phase phase = BarrierAttach(team->barrier);

	if (phase == PHASE_COLLECT)
	{
		collect_share(join);
		fuse_team_wait(team);
	}
	add_up_summaries(join);
	if (pg_atomic_read_u32(&shared_of(join)->has_spilled))
		spill_both_sides(join, phase);
	else if (join->summary->rows > 0)
		assemble(join, phase);
	else
		index_rows(join, join->limit);

	join->is_attached = KEEPS_BUILD(join) && join->table->count > 0 && phase <= PHASE_PROBE;
	if (!join->is_attached)
		BarrierDetach(team->barrier);
	return phase <= PHASE_PROBE;
}

/* ---- Unmatched rows ---- */

bool
fuse_join_end_probing(FuseJoin *join)
{
	Barrier *barrier = join->op.team->barrier;

	if (!join->is_attached)
		return true;
	join->is_attached = false;
	if (join->type == FUSE_JOIN_RIGHT_ANTI)
		fuse_team_wait(join->op.team);
	else if (!BarrierArriveAndDetachExceptLast(barrier))
		return false;
	BarrierDetach(barrier);
	return true;
}

uint32
fuse_join_claim_unmatched(FuseJoin *join)
{
	return pg_atomic_fetch_add_u32(&shared_of(join)->next_unmatched, FUSE_BATCH_ROWS);
}
