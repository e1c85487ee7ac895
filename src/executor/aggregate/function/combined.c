/*
 * combined.c
 *		This family runs any aggregate that can be computed in parts.  Each group has the aggregate's own
 *		transition state, and partial states are merged by its combine function.
 */
#include "postgres.h"

#include "executor/aggregate/function/transition.h"
#include "vector/column.h"

static void
combined_bind(FuseFunction *function, const Aggref *call)
{
	function->extra = fuse_transition_create(function, true);
}

static void
combined_add(FuseFunction *function, const FuseArguments *input)
{
	int ncolumns = function->desc->natts;
	int count = input->count;
	Datum *values = palloc((Size) ncolumns * count * sizeof(Datum));
	bool *isnull = palloc((Size) ncolumns * count * sizeof(bool));

	for (int column = 0; column < ncolumns; column++)
		fuse_column_datums(TupleDescAttr(function->desc, column), &input->all[column],
						   input->selection, values + column * count, isnull + column * count);

	fuse_transition_use(function->extra, &input->states.store->callbacks);
	for (int i = 0; i < count; i++)
	{
		Datum row_values[FUNC_MAX_ARGS];
		bool row_isnull[FUNC_MAX_ARGS];

		for (int column = 0; column < ncolumns; column++)
		{
			row_values[column] = values[column * count + i];
			row_isnull[column] = isnull[column * count + i];
		}
		fuse_transition_advance(function->extra,
								fuse_argument_state(input, fuse_argument_row(input, i)), row_values,
								row_isnull);
	}
}

static void
combined_pack(FuseFunction *function, const void *state, StringInfo out)
{
	fuse_transition_use(function->extra, &function->store->callbacks);
	fuse_transition_pack(function->extra, state, out);
}

static void
combined_merge(FuseFunction *function, void *state, const void *other, const char **packed,
			   MemoryContext context)
{
	fuse_transition_use(function->extra, &function->store->callbacks);
	fuse_transition_merge(function->extra, state, other, packed);
}

static NullableDatum
combined_result(FuseFunction *function, const FuseStates *states, int row)
{
	fuse_transition_use(function->extra, &states->store->callbacks);
	return fuse_transition_finish(function->extra, FUSE_STATE(*states, row), NULL,
								  function->results);
}

static void
combined_finish(FuseFunction *function, const FuseOutput *output)
{
	fuse_output_datums(function, output, combined_result);
}

const FuseFamily fuse_combined_family = {.state_size = sizeof(FuseTransitionState),
										 .add = combined_add,
										 .merge = combined_merge,
										 .finish = combined_finish,
										 .pack = combined_pack,
										 .bind = combined_bind,
										 .takes_nulls = true,
										 .needs_rows = true};
