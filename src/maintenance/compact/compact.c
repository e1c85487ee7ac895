/*
 * compact.c
 *		Compaction: which blocks, deletions and segments are worth storing another way.
 *
 * A survey sums up each segment in a few bytes, as an "offer" of the kinds of work that it has.  A
 * plan is drawn from the totals, and then the segments whose offers meet the plan are read again
 * and replaced, in the order of their positions.
 *
 * Compaction that a user asked for merges all small blocks, which leaves one at most.  Unasked
 * compaction merges only blocks of one tier of size, TIER_RATIO or more at a time.  The result is
 * of a higher tier, so a row is rewritten once for each tier.  The same goes for short segments.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/lmgr.h"

#include "maintenance/compact/compact.h"
#include "maintenance/compact/packer.h"
#include "maintenance/compact/rewrite.h"
#include "maintenance/progress.h"
#include "table/cluster/key.h"
#include "table/table.h"

/* To count a larger block's dead rows takes too long for a table that is compacted all the time. */
#define RECENT_BLOCK_ROWS 4096

#define TIER_BITS 3
#define TIER_RATIO (1 << TIER_BITS)
#define TIERS (32 / TIER_BITS + 1)
#define ALL_TIERS ((1 << TIERS) - 1)

typedef struct Thresholds
{
	double small;		  /* a block is small below this part of a full one */
	double worn;		  /* and worn once this part of its rows is dead */
	int crowd;			  /* so many small blocks, or short segments, are merged */
	int deletion_entries; /* and so many entries of one range */
	int64 dead_rows;	  /* worn blocks wait until they have so many dead rows, */
	int64 dead_bytes;	  /* or bytes */
} Thresholds;

static const Thresholds asked_thresholds = {0.8, 0.1, 2, 2, 1, 1};
static const Thresholds unasked_thresholds = {0.5, 0.25, 64, 32, 1024, 1024 * 1024};

/* What a block, or the blocks of a segment, offer.  Sets of tiers have a bit for each. */
typedef struct Offer
{
	FusePosition first_position;
	uint16 small_tiers;
	uint16 short_tier; /* of the segment itself */
	bool worn;
	bool overlong; /* block_per_segment has been lowered */
	bool exposed;  /* see fuse_block_needs_signing() */
} Offer;

typedef struct Compaction
{
	Relation rel;
	FuseRewrite *rewrite;
	FuseOptions options;
	FuseCompaction what;
	bool unasked;
	const Thresholds *thresholds;
	const Bitmapset *opaque; /* the columns that only a signature protects; NULL if unasked */

	/* The survey. */
	Offer *offers;
	int64 noffers;
	int64 capacity;
	int64 small_blocks[TIERS];
	int64 short_segments[TIERS];
	int64 dead_rows; /* of worn blocks */
	double dead_bytes;
	bool survivors; /* a worn block has live rows */

	Offer plan; /* the offers to take */
} Compaction;

/* The tier of a positive count. */
static int
tier_of(int32 count)
{
	return pg_leftmost_one_pos32(count) / TIER_BITS;
}

/* What a block offers, and its number of dead rows. */
static Offer
judge_block(const Compaction *compaction, const FuseSegment *segment, const FuseBlock *block,
			int32 *dead)
{
	const Thresholds *thresholds = compaction->thresholds;
	double row_bytes = (double) block->bytes_uncompressed / block->row_count;
	Offer offer = {0};
	int32 live;

	*dead = 0;
	if (compaction->what == FUSE_COMPACT_SEGMENTS)
		return offer;

	if (compaction->what != FUSE_COMPACT_RECENT || block->row_count <= RECENT_BLOCK_ROWS)
		*dead = fuse_rewrite_dead_rows(compaction->rewrite, segment, block);
	live = block->row_count - *dead;
	offer.worn = live == 0;
	if (compaction->what == FUSE_COMPACT_DEAD || live == 0)
		return offer;

	offer.exposed = fuse_block_needs_signing(compaction->rel, block, compaction->opaque);

	/* A block of huge rows is full when it has no room for another. */
	offer.worn = *dead >= thresholds->worn * block->row_count;
	if (live < thresholds->small * compaction->options.row_per_block &&
		(live + 1.0) * row_bytes < thresholds->small * compaction->options.block_size_threshold)
		offer.small_tiers = 1 << tier_of(live);
	return offer;
}

/* Adds what a segment offers as a list of blocks. */
static void
judge_length(Compaction *compaction, const FuseSegment *segment, Offer *offer)
{
	int nblocks = segment->entry.block_count;
	int64 inline_bytes = 0;

	/* Small blocks are soon merged anyway, and then their segments go too. */
	if (compaction->what == FUSE_COMPACT_DEAD || (compaction->unasked && offer->small_tiers != 0))
		return;

	for (int i = 0; i < nblocks; i++)
	{
		if (segment->blocks[i].format == FUSE_BLOCK_INLINE)
			inline_bytes += fuse_block_size(&segment->blocks[i]);
	}
	offer->overlong = !compaction->unasked && nblocks > compaction->options.block_per_segment;
	if (fuse_segment_fill(&compaction->options, nblocks, inline_bytes) <
		(compaction->unasked ? compaction->thresholds->small : 1))
	{
		offer->short_tier = 1 << tier_of(nblocks);
		compaction->short_segments[tier_of(nblocks)]++;
	}
}

/* Whether two offers have anything in common. */
static bool
offers_meet(const Offer *a, const Offer *b)
{
	return (a->small_tiers & b->small_tiers) != 0 || (a->short_tier & b->short_tier) != 0 ||
		   (a->worn && b->worn) || (a->overlong && b->overlong) || (a->exposed && b->exposed);
}

static void
survey_segment(const FuseSegment *segment, void *arg)
{
	static const Offer anything = {0, ALL_TIERS, ALL_TIERS, true, true, true};
	Compaction *compaction = arg;
	Offer sum = {.first_position = segment->entry.first_position};

	for (int i = 0; i < segment->entry.block_count; i++)
	{
		const FuseBlock *block = &segment->blocks[i];
		int32 dead;
		Offer offer = judge_block(compaction, segment, block, &dead);

		sum.small_tiers |= offer.small_tiers;
		sum.worn |= offer.worn;
		sum.exposed |= offer.exposed;
		if (offer.small_tiers != 0)
			compaction->small_blocks[pg_rightmost_one_pos32(offer.small_tiers)]++;
		if (offer.worn)
		{
			compaction->dead_rows += dead;
			compaction->survivors |= dead < block->row_count;
			compaction->dead_bytes += (double) block->bytes_uncompressed * dead / block->row_count;
		}
	}
	judge_length(compaction, segment, &sum);

	if (!offers_meet(&sum, &anything))
		return;
	if (compaction->noffers == compaction->capacity)
		compaction->offers =
			repalloc_huge(compaction->offers, (compaction->capacity *= 2) * sizeof(Offer));
	compaction->offers[compaction->noffers++] = sum;
}

/* The tiers to merge, given how many things each has. */
static uint16
choose_tiers(const Compaction *compaction, const int64 *counts)
{
	uint16 crowded = 0;
	int64 total = 0;

	for (int tier = 0; tier < TIERS; tier++)
	{
		total += counts[tier];
		if (counts[tier] >= TIER_RATIO)
			crowded |= 1 << tier;
	}
	if (total < compaction->thresholds->crowd)
		return 0;
	return compaction->unasked ? crowded : ALL_TIERS;
}

/* Decides which offers to take. */
static void
draw_plan(Compaction *compaction, bool limited)
{
	Offer *plan = &compaction->plan;
	bool rewrites;

	plan->small_tiers = choose_tiers(compaction, compaction->small_blocks);
	plan->short_tier = choose_tiers(compaction, compaction->short_segments);
	plan->overlong = plan->exposed = true;
	plan->worn = compaction->what == FUSE_COMPACT_DEAD ||
				 compaction->dead_rows >= compaction->thresholds->dead_rows ||
				 compaction->dead_bytes >= compaction->thresholds->dead_bytes;
	rewrites = plan->small_tiers != 0 || compaction->dead_rows > 0;

	/* A limit is spent on blocks first; else the same segments might use it up each time. */
	if (limited && rewrites)
		plan->short_tier = 0;
	if (limited || compaction->unasked)
		return;

	/* The new small block or short segment must not leave work for a second run, so merge all. */
	if (rewrites)
		plan->small_tiers = ALL_TIERS;
	for (int64 i = 0; i < compaction->noffers; i++)
	{
		if (offers_meet(&compaction->offers[i], plan))
			plan->short_tier = ALL_TIERS;
	}
}

/* Begins a rewrite, and returns the first positions of the segments to replace, ascending. */
static FusePosition *
choose_segments(Compaction *compaction, Relation rel, int limit, int64 *count)
{
	FusePosition *firsts;

	compaction->rel = rel;
	compaction->opaque = compaction->unasked ? NULL : fuse_opaque_columns(rel);
	compaction->rewrite = fuse_rewrite_begin(rel);
	compaction->options = fuse_table_options(rel);
	compaction->thresholds = compaction->unasked ? &unasked_thresholds : &asked_thresholds;
	compaction->capacity = 64;
	compaction->offers = palloc(compaction->capacity * sizeof(Offer));
	fuse_rewrite_survey(compaction->rewrite, survey_segment, compaction);
	draw_plan(compaction, limit > 0);

	firsts = palloc_extended(compaction->noffers * sizeof(FusePosition), MCXT_ALLOC_HUGE);
	*count = 0;
	for (int64 i = 0; i < compaction->noffers; i++)
	{
		if (offers_meet(&compaction->offers[i], &compaction->plan))
			firsts[(*count)++] = compaction->offers[i].first_position;
	}
	pfree(compaction->offers);
	qsort(firsts, *count, sizeof(FusePosition), fuse_compare_positions);

	/* It takes two to merge. */
	if (limit == 1 && (compaction->plan.small_tiers != 0 || compaction->plan.short_tier != 0))
		limit = 2;
	if (limit > 0)
		*count = Min(*count, limit);
	return firsts;
}

static bool
plan_takes_block(const FuseSegment *segment, const FuseBlock *block, void *arg)
{
	const Compaction *compaction = arg;
	int32 dead;
	Offer offer = judge_block(compaction, segment, block, &dead);

	return offers_meet(&offer, &compaction->plan);
}

bool
fuse_compact(Relation rel, FuseCompaction what, int limit, bool unasked)
{
	Compaction compaction = {.what = what, .unasked = unasked};
	bool merges = what == FUSE_COMPACT_ALL || what == FUSE_COMPACT_RECENT;
	FusePosition *firsts;
	int64 count;
	bool changed;

	LockRelationOid(RelationGetRelid(rel), ShareUpdateExclusiveLock);
	if (fuse_table_storage(rel) == 0)
		return false;

	fuse_progress_begin(RelationGetRelid(rel), FUSE_PROGRESS_COMPACT);
	fuse_progress_phase("choosing blocks", 0);
	firsts = choose_segments(&compaction, rel, limit, &count);
	if (merges)
		fuse_rewrite_merge_deletions(compaction.rewrite, compaction.thresholds->deletion_entries);
	if (merges && unasked)
		fuse_rewrite_fold_crowded(compaction.rewrite);

	fuse_progress_phase("rewriting segments", count);
	if (merges && count > 0 && fuse_cluster_key_text(RelationGetRelid(rel)) != NULL)
		fuse_rewrite_replace_sorted(compaction.rewrite, firsts, count, plan_takes_block,
									&compaction);
	else
		fuse_rewrite_replace(compaction.rewrite, firsts, count, plan_takes_block, &compaction);
	changed = fuse_rewrite_end(compaction.rewrite, unasked ? FUSE_OP_UPKEEP : FUSE_OP_COMPACT);
	fuse_progress_end();
	pfree(firsts);
	return changed;
}

FuseCompactionNeed
fuse_compaction_need(Relation rel)
{
	Compaction compaction = {.what = FUSE_COMPACT_ALL, .unasked = true};
	int64 count;
	bool merges;

	if (fuse_table_storage(rel) == 0)
		return FUSE_NEEDS_NOTHING;

	pfree(choose_segments(&compaction, rel, 0, &count));
	merges =
		compaction.plan.small_tiers != 0 || compaction.plan.short_tier != 0 ||
		fuse_rewrite_fold_crowded(compaction.rewrite) ||
		fuse_rewrite_merge_deletions(compaction.rewrite, compaction.thresholds->deletion_entries);
	fuse_rewrite_abandon(compaction.rewrite);
	if (merges || (count > 0 && compaction.survivors))
		return FUSE_NEEDS_REWRITING;
	return count > 0 ? FUSE_NEEDS_DROPPING : FUSE_NEEDS_NOTHING;
}
