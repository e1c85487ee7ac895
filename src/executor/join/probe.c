/*
 * probe.c
 *		Looks up each probe batch as a whole, and makes the rows that come of it.
 *
 * Where a probe row comes out at most once, the output is the probe batch itself, narrowed, so its other
 * columns are decoded only for the rows that are left.  Where build keys repeat, the batch is first
 * expanded into pairs of rows.  The conditions, which are the join quals and perhaps the equalities
 * themselves, run on either.
 *
 * A semi or anti join needs only one pair to pass for each probe row.  It goes round the rows that have
 * none yet, and lists twice as many pairs for each as the time before.  So a long chain is cut short, and
 * yet fills whole batches if it must be followed to its end.
 */
#include "postgres.h"

#include "executor/join/probe.h"
#include "executor/join/spill.h"
#include "expr/expression.h"
#include "vector/gather.h"
#include "vector/selection.h"
#include "vector/type.h"

/* What a row of the output is. */
typedef enum Shape
{
	SHAPE_PROBE_ROW,
	SHAPE_PAIR,
	SHAPE_BUILD_ROW
} Shape;

/* The expansion of a probe batch into pairs. */
typedef struct Pairs
{
	bool active;
	FuseSelection open;			   /* the probe rows of this round */
	int next_open;				   /* the index of the next to expand */
	uint32 quota;				   /* of pairs for each */
	uint32 left;				   /* of the next one's quota */
	uint32 link[FUSE_BATCH_ROWS];  /* for each probe row, one more than its next build row, or 0 */
	uint8 passed[FUSE_BATCH_ROWS]; /* and whether a pair has met the conditions */
	uint16 probe_rows[FUSE_BATCH_ROWS];
	uint32 build_rows[FUSE_BATCH_ROWS];
	FuseGatherSpace **spaces; /* for each probe column, made at first use */
} Pairs;

typedef struct JoinProber
{
	FuseBatch *output;
	Shape shape;
	bool may_narrow;	  /* no probe row outside the output's selection is needed again */
	const uint8 *missing; /* the output's rows that have no build row, or NULL */

	FuseBatch *batch;				 /* of the probe side */
	FuseSelection hits;				 /* its rows with a match in this table */
	uint32 matches[FUSE_BATCH_ROWS]; /* and one such match */
	uint8 matched[FUSE_BATCH_ROWS];	 /* whether a row has had one in any table */
	uint8 unmatched[FUSE_BATCH_ROWS];
	Pairs pairs;
} JoinProber;

/* Whether it matters only that a probe row has a match, not how many; or the same of a build row. */
#define ONCE_FOR_PROBE(join)                                                                       \
	((join)->type == FUSE_JOIN_SEMI || (join)->type == FUSE_JOIN_ANTI ||                           \
	 (join)->type == FUSE_JOIN_NOT_IN)
#define ONCE_FOR_BUILD(join)                                                                       \
	((join)->type == FUSE_JOIN_RIGHT_SEMI || (join)->type == FUSE_JOIN_RIGHT_ANTI)

/* ---- The output ---- */

static void
load_probe_column(FuseJoin *join, AttrNumber attnum, FuseVector *vector)
{
	JoinProber *prober = join->prober;
	const FuseBatch *output = prober->output;
	FuseBatch *batch = prober->batch;

	if (prober->shape == SHAPE_BUILD_ROW)
		fuse_gather_nulls(
			fuse_column_type(TupleDescAttr(join->probe.desc, attnum - 1)->atttypid)->rep,
			output->count, vector);
	else if (prober->shape == SHAPE_PAIR)
	{
		FuseGatherSpace **space = &prober->pairs.spaces[attnum - 1];

		if (*space == NULL)
			*space = fuse_gather_space_create(join->op.css.ss.ps.state->es_query_cxt);
		*vector = fuse_gather(fuse_batch_column(batch, attnum), prober->pairs.probe_rows,
							  output->count, *space);
	}
	else
	{
		if (prober->may_narrow && output->selection.count < batch->selection.count)
			fuse_selection_slice(&batch->selection, &output->selection, 0, output->selection.count);
		*vector = *fuse_batch_column(batch, attnum);
	}
}

static void
load_column(FuseBatch *output, AttrNumber attnum, FuseVector *vector)
{
	FuseJoin *join = output->owner;
	JoinProber *prober = join->prober;
	JoinColumn column = join->columns[attnum - 1];

	Assert(column.attnum > 0);
	if (!column.is_build)
		load_probe_column(join, column.attnum, vector);
	else
		fuse_array_gather(&join->table->rows->columns[column.attnum - 1],
						  prober->shape == SHAPE_PROBE_ROW ? prober->matches
														   : prober->pairs.build_rows,
						  prober->missing, output->count, &output->selection, vector);
}

static JoinProber *
prober_of(FuseJoin *join)
{
	if (join->prober == NULL)
	{
		JoinProber *prober = palloc(sizeof(JoinProber));

		prober->output = fuse_batch_derive(join->desc, load_column, join);
		prober->pairs.active = false;
		prober->pairs.spaces = palloc0(join->probe.desc->natts * sizeof(FuseGatherSpace *));
		join->prober = prober;
	}
	return join->prober;
}

/* Starts the output anew, and returns its selection. */
static FuseSelection *
renew_output(JoinProber *prober, Shape shape, int count, const FuseSelection *selection)
{
	prober->shape = shape;
	prober->missing = NULL;
	prober->may_narrow = true;
	fuse_batch_renew(prober->output, count, selection);
	return &prober->output->selection;
}

static bool
has_conditions(const FuseJoin *join)
{
	return join->quals != NIL || !join->table->is_exact;
}

/* Narrows the output to the rows that match, and marks their build rows, which are given. */
static void
settle_matches(FuseJoin *join, const uint32 *build_rows)
{
	FuseBatch *output = join->prober->output;
	FuseSelection *selection = &output->selection;
	uint8 is_first[FUSE_BATCH_ROWS];

	if (!join->table->is_exact)
		fuse_expressions_select(join->key_checks, output, selection);
	join->removed_pairs += fuse_expressions_select(join->quals, output, selection);
	if (!fuse_join_marks_build(join->type))
		return;

	for (int i = 0; i < selection->count; i++)
		is_first[selection->rows[i]] = fuse_join_mark(join->table, build_rows[selection->rows[i]]);
	if (join->type == FUSE_JOIN_RIGHT_SEMI)
		fuse_selection_keep_flagged(selection, is_first, true);
	else if (join->type == FUSE_JOIN_RIGHT_ANTI)
		selection->count = 0;
}

/* ---- Probe batches ---- */

/*
 * Ends a probe batch, whose hits are now those that have met the conditions.  The output is the rows that
 * come out once: the hits if "with_hits", and those that turn out to have no match.
 */
static void
finish_batch(FuseJoin *join, bool with_hits)
{
	JoinProber *prober = join->prober;
	const FuseBatch *batch = prober->batch;
	const FuseSelection *hits = &prober->hits;
	bool has_more = fuse_spill_has_more(join);
	FuseSelection *selection;

	if (KEEPS_PROBE(join) || has_more)
	{
		for (int i = 0; i < hits->count; i++)
			prober->matched[hits->rows[i]] = true;
		if (has_more)
			fuse_spill_save_matched(join, prober->matched, batch->count);
	}
	if (!KEEPS_PROBE(join) || has_more || hits->count == batch->selection.count)
	{
		renew_output(prober, SHAPE_PROBE_ROW, batch->count, hits)->count *= with_hits;
		return;
	}

	selection = renew_output(prober, SHAPE_PROBE_ROW, batch->count, &batch->selection);
	prober->missing = prober->unmatched;
	for (int row = 0; row < batch->count; row++)
	{
		prober->unmatched[row] = !prober->matched[row];
		prober->matches[row] = prober->matched[row] ? prober->matches[row] : 0;
	}
	for (int i = 0; with_hits && i < hits->count; i++)
		prober->matched[hits->rows[i]] = false;
	fuse_selection_keep_flagged(selection, prober->matched, false);
}

static void
begin_pairs(FuseJoin *join)
{
	JoinProber *prober = join->prober;
	const FuseSelection *hits = &prober->hits;
	Pairs *pairs = &prober->pairs;

	pairs->active = true;
	pairs->next_open = 0;
	pairs->left = pairs->quota = ONCE_FOR_PROBE(join) ? 1 : PG_UINT32_MAX;
	fuse_selection_slice(&pairs->open, hits, 0, hits->count);
	for (int i = 0; i < hits->count; i++)
	{
		pairs->link[hits->rows[i]] = prober->matches[hits->rows[i]] + 1;
		pairs->passed[hits->rows[i]] = false;
	}
	prober->output->selection.count = 0;
}

/* Looks up the rows of a new probe batch.  Either finishes it, or starts on its pairs. */
static void
begin_batch(FuseJoin *join)
{
	JoinProber *prober = join->prober;
	FuseBatch *batch = prober->batch;
	FuseSelection *hits = &prober->hits;

	if (join->spill != NULL && ONCE_FOR_PROBE(join))
		fuse_selection_keep_flagged(&batch->selection, prober->matched, false);
	if (join->type == FUSE_JOIN_NOT_IN && join->summary->rows > 0)
		fuse_join_keys_drop_nulls(&join->probe.keys, batch, &batch->selection);
	fuse_selection_slice(hits, &batch->selection, 0, batch->selection.count);
	fuse_join_keys_drop_nulls(&join->probe.keys, batch, hits);
	fuse_join_table_find(join->table, &join->probe.keys, batch, hits, prober->matches);
	if (!KEEPS_PROBE(join))
		fuse_selection_slice(&batch->selection, hits, 0, hits->count);

	if (hits->count > 0 && join->table->has_chains &&
		(has_conditions(join) || !ONCE_FOR_PROBE(join)))
	{
		begin_pairs(join);
		return;
	}
	if (hits->count > 0 && (has_conditions(join) || fuse_join_marks_build(join->type)))
	{
		FuseSelection *passed = renew_output(prober, SHAPE_PROBE_ROW, batch->count, hits);

		prober->may_narrow = !KEEPS_PROBE(join);
		settle_matches(join, prober->matches);
		fuse_selection_slice(hits, passed, 0, passed->count);
	}
	finish_batch(join, join->type != FUSE_JOIN_ANTI && join->type != FUSE_JOIN_NOT_IN);
}

/* ---- Pairs ---- */

/* Lists the next pairs of the round, and returns how many. */
static int
list_pairs(Pairs *pairs, const uint32 *next)
{
	uint32 left = pairs->left;
	int index = pairs->next_open;
	int count = 0;

	for (; index < pairs->open.count; index++, left = pairs->quota)
	{
		uint16 row = pairs->open.rows[index];
		uint32 link = pairs->link[row];

		for (; link != 0 && left > 0 && count < FUSE_BATCH_ROWS; link = next[link - 1], left--)
		{
			pairs->probe_rows[count] = row;
			pairs->build_rows[count++] = link - 1;
		}
		pairs->link[row] = link;
		if (link != 0 && left > 0)
			break;
	}
	pairs->next_open = index;
	pairs->left = left;
	return count;
}

/*
 * The same, without the build rows that are marked already.  Without conditions, whoever has marked the
 * head of a chain will mark all of it.
 */
static int
list_unmarked_pairs(FuseJoin *join)
{
	Pairs *pairs = &join->prober->pairs;
	const FuseJoinTable *table = join->table;
	bool marks_chains = !has_conditions(join);
	int count = 0;

	for (; pairs->next_open < pairs->open.count; pairs->next_open++)
	{
		uint16 row = pairs->open.rows[pairs->next_open];
		uint32 link = pairs->link[row];

		if (marks_chains && link - 1 == join->prober->matches[row] &&
			fuse_join_is_marked(table, link - 1))
			continue;
		for (; link != 0 && count < FUSE_BATCH_ROWS; link = table->index.next[link - 1])
		{
			pairs->probe_rows[count] = row;
			pairs->build_rows[count] = link - 1;
			count += !fuse_join_is_marked(table, link - 1);
		}
		pairs->link[row] = link;
		if (link != 0)
			break;
	}
	return count;
}

/* Starts a round with the rows that have more to their chains, and still need it.  False if none has. */
static bool
next_round(Pairs *pairs)
{
	FuseSelection *open = &pairs->open;
	int kept = 0;

	for (int i = 0; i < open->count; i++)
	{
		uint16 row = open->rows[i];

		open->rows[kept] = row;
		kept += !pairs->passed[row] && pairs->link[row] != 0;
	}
	open->count = kept;
	pairs->next_open = 0;
	pairs->left = pairs->quota = Min(pairs->quota, FUSE_MAX_SET_ROWS) * 2;
	return kept > 0;
}

/* Makes the next pairs the output, or finishes the probe batch if there are none. */
static void
continue_pairs(FuseJoin *join)
{
	JoinProber *prober = join->prober;
	Pairs *pairs = &prober->pairs;
	FuseSelection *selection;
	int count;

	if (pairs->next_open == pairs->open.count && !(ONCE_FOR_PROBE(join) && next_round(pairs)))
	{
		pairs->active = false;
		fuse_selection_keep_flagged(&prober->hits, pairs->passed, true);
		finish_batch(join, join->type == FUSE_JOIN_SEMI);
		return;
	}

	count = ONCE_FOR_BUILD(join) ? list_unmarked_pairs(join)
								 : list_pairs(pairs, join->table->index.next);
	selection = renew_output(prober, SHAPE_PAIR, count, NULL);
	if (count > 0)
		settle_matches(join, pairs->build_rows);
	for (int i = 0; (KEEPS_PROBE(join) || join->type == FUSE_JOIN_SEMI) && i < selection->count;
		 i++)
	{
		uint16 row = pairs->probe_rows[selection->rows[i]];

		pairs->passed[row] = true;
		prober->matches[row] = pairs->build_rows[selection->rows[i]];
	}
	if (ONCE_FOR_PROBE(join))
		selection->count = 0;
}

FuseBatch *
fuse_join_probe(FuseJoin *join)
{
	JoinProber *prober = prober_of(join);

	if (prober->pairs.active)
	{
		continue_pairs(join);
		return prober->output;
	}

	if (join->spill != NULL)
		prober->batch = fuse_spill_next_probe(join, prober->matched);
	else if ((prober->batch = next_of_side(&join->probe)) != NULL && KEEPS_PROBE(join))
		memset(prober->matched, false, prober->batch->count);
	if (prober->batch == NULL)
		return NULL;
	begin_batch(join);
	return prober->output;
}

FuseBatch *
fuse_join_unmatched(FuseJoin *join, uint32 first)
{
	JoinProber *prober = prober_of(join);
	uint32 end = Min(first + FUSE_BATCH_ROWS, join->table->count);
	int count = 0;

	for (uint32 row = first; row < end; row++)
	{
		prober->pairs.build_rows[count] = row;
		count += !fuse_join_is_marked(join->table, row);
	}
	renew_output(prober, SHAPE_BUILD_ROW, count, NULL);
	return prober->output;
}

void
fuse_join_stop_probing(FuseJoin *join)
{
	if (join->prober != NULL)
		join->prober->pairs.active = false;
}
