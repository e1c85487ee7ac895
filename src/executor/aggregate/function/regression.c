/*
 * regression.c
 *		This family computes corr, the covariances and the regr_ functions of two floats.
 *
 * As in float.c, rows are added in order, with the operations that PostgreSQL uses.  The state is the
 * content of PostgreSQL's own, so its functions do all that is seldom done: a group's first row, a row
 * that makes something infinite, merging and finishing.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_aggregate.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/syscache.h"

#include "compat.h"
#include "executor/aggregate/function/family.h"

typedef struct Moments
{
	float8 count;
	float8 x;
	float8 xx;
	float8 y;
	float8 yy;
	float8 xy;
} Moments;

/* A state as an array of float8. */
typedef struct MomentsArray
{
	ArrayType header;
	int length;
	int lower_bound;
	Moments moments;
} MomentsArray;

StaticAssertDecl(offsetof(MomentsArray, moments) == ARR_OVERHEAD_NONULLS(1),
				 "the elements must follow the bounds");

static Datum
as_array(MomentsArray *array, const Moments *moments)
{
	*array = (MomentsArray){
		{.ndim = 1, .elemtype = FLOAT8OID}, sizeof(Moments) / sizeof(float8), 1, *moments};
	SET_VARSIZE(array, sizeof(MomentsArray));
	return PointerGetDatum(array);
}

static void
take_array(Moments *moments, Datum array)
{
	*moments = ((MomentsArray *) DatumGetPointer(array))->moments;
	pfree(DatumGetPointer(array));
}

static pg_noinline Moments
step_with_care(Moments state, float8 y, float8 x)
{
	MomentsArray array;

	take_array(&state, DirectFunctionCall3(float8_regr_accum, as_array(&array, &state),
										   Float8GetDatum(y), Float8GetDatum(x)));
	return state;
}

static inline void
step(Moments *state, float8 y, float8 x)
{
	Moments next = {.count = state->count + 1, .x = state->x + x, .y = state->y + y};
	float8 x_distance = x * next.count - next.x;
	float8 y_distance = y * next.count - next.y;
	float8 weight = 1.0 / (next.count * state->count);

	next.xx = state->xx + x_distance * x_distance * weight;
	next.yy = state->yy + y_distance * y_distance * weight;
	next.xy = state->xy + x_distance * y_distance * weight;

	/* This sum is finite only if its terms are.  A group's first row makes it NaN. */
	if (likely(isfinite(next.x + next.y + next.xx + next.yy + next.xy)))
		*state = next;
	else if (state->count == 0 && isfinite(x) && isfinite(y))
		*state = (Moments){.count = 1, .x = next.x, .y = next.y};
	else
		*state = step_with_care(*state, y, x);
}

static void
regression_add(FuseFunction *function, const FuseArguments *all)
{
	const FuseArguments input = *all;
	const float8 *y = input.vector.values;
	const FuseVector x = input.all[1];

	FUSE_EACH_STATE(&input, Moments, {
		if (!fuse_row_is_null(&x, row))
			step(state, y[entry], ((const float8 *) x.values)[fuse_row_entry(&x, row)]);
	});
}

static void
regression_merge(FuseFunction *function, void *state, const void *other, const char **packed,
				 MemoryContext context)
{
	MomentsArray a;
	MomentsArray b;

	if (((Moments *) state)->count == 0)
		*(Moments *) state = *(const Moments *) other;
	else
		take_array(state, DirectFunctionCall2(float8_regr_combine, as_array(&a, state),
											  as_array(&b, other)));
}

static void
regression_finish(FuseFunction *function, const FuseOutput *output)
{
	LOCAL_FCINFO(fcinfo, 1);
	MomentsArray array;

	if (function->extra == NULL)
	{
		output->vector->rep = FUSE_REP_INT64;
		FUSE_EACH_RESULT(output, Moments, ((int64 *) output->values)[row] = (int64) state->count);
		return;
	}
	output->vector->rep = FUSE_REP_FLOAT8;
	FUSE_EACH_RESULT(output, Moments, {
		InitFunctionCallInfoData(*fcinfo, function->extra, 1, InvalidOid, NULL, NULL);
		fcinfo->args[0] = (NullableDatum){as_array(&array, state)};
		((float8 *) output->values)[row] = DatumGetFloat8(FunctionCallInvoke(fcinfo));
		output->nulls[row] = fcinfo->isnull;
	});
}

/* Looks up the final function, which regr_count lacks. */
static void
regression_bind(FuseFunction *function, const Aggref *call)
{
	if (call->aggfnoid == F_REGR_COUNT)
		return;
	function->extra = palloc(sizeof(FmgrInfo));
	fmgr_info(
		GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggfinalfn, ObjectIdGetDatum(call->aggfnoid)),
		function->extra);
}

const FuseFamily fuse_regression_family = {.state_size = sizeof(Moments),
										   .add = regression_add,
										   .merge = regression_merge,
										   .finish = regression_finish,
										   .bind = regression_bind,
										   .share = fuse_share_always,
										   .needs_rows = true};
