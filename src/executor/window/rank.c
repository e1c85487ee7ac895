/*
 * rank.c
 *		The functions whose results follow from a row's position in its partition and among its peers.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"

#include "executor/window/internal.h"

typedef struct RankCall
{
	Call call;
	int64 last_rank;		 /* of dense_rank */
	FuseExpression *buckets; /* of ntile */
	void *values;
} RankCall;

/* Sets the result to an expression of each current row "i", whose position is "position". */
#define EACH_RESULT(type, result_rep, expr)                                                        \
	do                                                                                             \
	{                                                                                              \
		type *restrict values_ = ((RankCall *) call)->values;                                      \
		const Groups *partition pg_attribute_unused() = &window->partitions;                       \
		const Groups *peers pg_attribute_unused() = &window->peers;                                \
		const int64 first_ = window->first;                                                        \
		const int count_ = window->count;                                                          \
                                                                                                   \
		for (int i = 0; i < count_; i++)                                                           \
		{                                                                                          \
			const int64 position pg_attribute_unused() = first_ + i;                               \
                                                                                                   \
			values_[i] = (expr);                                                                   \
		}                                                                                          \
		call->result = (FuseVector){.rep = (result_rep), .count = count_, .values = values_};      \
	} while (0)

#define PARTITION_ROWS (partition->end[i] - partition->start[i])

static void
row_number(Call *call, FuseWindow *window)
{
	EACH_RESULT(int64, FUSE_REP_INT64, position - partition->start[i] + 1);
}

static void
rank(Call *call, FuseWindow *window)
{
	EACH_RESULT(int64, FUSE_REP_INT64, peers->start[i] - partition->start[i] + 1);
}

static void
dense_rank(Call *call, FuseWindow *window)
{
	int64 last = ((RankCall *) call)->last_rank;

	EACH_RESULT(int64, FUSE_REP_INT64,
				last = (last & ((int64) partition->is_first[i] - 1)) + peers->is_first[i]);
	((RankCall *) call)->last_rank = last;
}

static void
percent_rank(Call *call, FuseWindow *window)
{
	EACH_RESULT(float8, FUSE_REP_FLOAT8,
				(float8) (peers->start[i] - partition->start[i]) /
					(float8) Max(PARTITION_ROWS - 1, 1));
}

static void
cume_dist(Call *call, FuseWindow *window)
{
	EACH_RESULT(float8, FUSE_REP_FLOAT8,
				(float8) (peers->end[i] - partition->start[i]) / (float8) PARTITION_ROWS);
}

/* The rows that are left over make the first buckets one larger. */
static inline int32
bucket_of(int64 row, int64 rows, int64 buckets)
{
	int64 size = rows / buckets;
	int64 larger = rows % buckets;

	return (int32) (1 + (row < larger * (size + 1) ? row / (size + 1) : (row - larger) / size));
}

static void
ntile(Call *call, FuseWindow *window)
{
	const FuseVector *argument = fuse_expression_evaluate(
		((RankCall *) call)->buckets, window->result, &window->result->selection);
	int64 buckets = fuse_row_integer(argument, 0);

	if (fuse_row_is_null(argument, 0))
	{
		call->result = *argument;
		return;
	}
	if (buckets <= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_ARGUMENT_FOR_NTILE),
				errmsg("argument of ntile must be greater than zero"));
	EACH_RESULT(int32, FUSE_REP_INT32,
				bucket_of(position - partition->start[i], PARTITION_ROWS, buckets));
}

typedef struct RankFunction
{
	Oid oid;
	void (*compute)(Call *call, FuseWindow *window);
	int needs;
} RankFunction;

static const RankFunction functions[] = {
	{F_ROW_NUMBER, row_number, NEEDS_STARTS},
	{F_RANK_, rank, NEEDS_STARTS | NEEDS_PEERS},
	{F_DENSE_RANK_, dense_rank, NEEDS_PEERS},
	{F_PERCENT_RANK_, percent_rank, NEEDS_STARTS | NEEDS_ENDS | NEEDS_PEERS},
	{F_CUME_DIST_, cume_dist, NEEDS_STARTS | NEEDS_ENDS | NEEDS_PEERS | NEEDS_PEERS_END},
	{F_NTILE, ntile, NEEDS_STARTS | NEEDS_ENDS},
};

static const RankFunction *
find_function(Oid oid)
{
	for (int i = 0; i < lengthof(functions); i++)
	{
		if (functions[i].oid == oid)
			return &functions[i];
	}
	return NULL;
}

/* The number of buckets must be the same for all rows. */
static bool
accepts(const WindowAgg *window, WindowFunc *func, bool may_stop)
{
	return find_function(func->winfnoid) != NULL && !contain_var_clause((Node *) func->args) &&
		   (func->args == NIL || is_computable(linitial(func->args), false));
}

static Call *
create(FuseWindow *window, WindowFunc *func)
{
	const RankFunction *function = find_function(func->winfnoid);
	RankCall *call = palloc0(sizeof(RankCall));

	call->call.compute = function->compute;
	call->values = palloc(FUSE_BATCH_ROWS * sizeof(int64));
	if (func->args != NIL)
		call->buckets = fuse_window_compile(window, linitial(func->args));
	window->needs |= function->needs;
	return &call->call;
}

const CallFamily fuse_window_ranks = {accepts, create};
