/*
 * state.h
 *		The state of a Fuse Join, which its files share.
 */
#ifndef FUSE_EXECUTOR_JOIN_STATE_H
#define FUSE_EXECUTOR_JOIN_STATE_H

#include "executor/input.h"
#include "executor/join/join.h"
#include "executor/join/table.h"
#include "expr/projection.h"

/* The probe side or the build side.  Its batches have the keys, and then the other columns in use. */
typedef struct JoinSide
{
	FuseInput *input;
	List *exprs; /* for those columns, over the input's */
	TupleDesc desc;
	FuseProjection *projection;
	FuseJoinKeys keys;
} JoinSide;

/* Where a column of the output comes from. */
typedef struct JoinColumn
{
	bool is_build;
	AttrNumber attnum; /* in that side's batches; 0 if nobody uses it */
} JoinColumn;

/* What is known of the whole build side. */
typedef struct BuildSummary
{
	uint64 rows; /* that are kept */
	bool has_null_key;
	FuseKeyRange ranges[FLEXIBLE_ARRAY_MEMBER];
} BuildSummary;

typedef enum JoinStage
{
	STAGE_BUILD,
	STAGE_PROBE,
	STAGE_UNMATCHED, /* the table's rows without a mark go out */
	STAGE_NEXT_TABLE
} JoinStage;

typedef struct FuseJoin
{
	FuseOperator op;
	FuseJoinType type;
	JoinSide probe;
	JoinSide build;
	JoinColumn *columns; /* of the scan tuple, and then each key of one side and of the other */
	TupleDesc desc;		 /* of all those */
	List *key_checks;	 /* FuseExpressions over them */
	List *quals;
	FuseKeySet **key_sets; /* for each key; NULL if no operator takes it */
	Size limit;

	JoinStage stage;
	bool is_built;
	BuildSummary *summary;
	FuseRowSet *rows;
	FuseJoinTable *table;
	struct JoinSpill *spill;   /* NULL while the build side fits in memory */
	struct JoinProber *prober; /* made at the first use */
	bool is_attached;		   /* to the team's barrier */
	uint32 next_unmatched;

	/* What may change the build side between passes. */
	bool computes_build_keys;
	bool computes_stable; /* it calls stable functions outside the quals of scans */
	List *build_scans;
	List *build_filters;	/* that joins above have pushed into it */
	uint64 filters_version; /* of those, when it was read */

	int64 tables_built;
	int64 removed_pairs;
} FuseJoin;

/* Whether a row without a match comes out. */
#define KEEPS_PROBE(join)                                                                          \
	((join)->type == FUSE_JOIN_LEFT || (join)->type == FUSE_JOIN_FULL ||                           \
	 (join)->type == FUSE_JOIN_ANTI || (join)->type == FUSE_JOIN_NOT_IN)
#define KEEPS_BUILD(join)                                                                          \
	((join)->type == FUSE_JOIN_RIGHT || (join)->type == FUSE_JOIN_FULL ||                          \
	 (join)->type == FUSE_JOIN_RIGHT_ANTI)

static inline Size
summary_size(const FuseJoin *join)
{
	return offsetof(BuildSummary, ranges) + join->build.keys.count * sizeof(FuseKeyRange);
}

static inline FuseBatch *
next_of_side(JoinSide *side)
{
	FuseBatch *batch = fuse_input_next(side->input);

	return batch != NULL ? fuse_project(side->projection, batch) : NULL;
}

/* Makes the table of the rows in memory, whose ranges it has been given. */
static inline void
index_rows(FuseJoin *join, Size limit)
{
	Size memory = fuse_row_set_memory(join->rows);
	Size spare = limit - Min(limit, memory + join->rows->count * (Size) FUSE_JOIN_INDEX_BYTES);

	fuse_operator_note_memory(&join->op,
							  memory + fuse_join_table_build(join->table, join->rows, spare));
	join->tables_built++;
}

/* Once the summary is complete: whether no probe row can come out, so that none need be read. */
static inline bool
is_futile(const FuseJoin *join)
{
	if (join->type == FUSE_JOIN_NOT_IN)
		return join->summary->has_null_key;
	return join->summary->rows == 0 && !KEEPS_PROBE(join);
}

#endif /* FUSE_EXECUTOR_JOIN_STATE_H */
