/*
 * variance.c
 *		This family computes the variances of a numeric that declares no precision.
 *
 * Nearly all such values are decimals, which go to the state of sum.c's family.  The square of any other
 * may be too large or too fine for a numeric, so it goes to PostgreSQL's own state, which has no such
 * limits.  A group that has both gives its totals to that state in the end, in their serial form.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/fmgrprotos.h"

#include "compat.h"
#include "executor/aggregate/function/total.h"
#include "executor/aggregate/function/transition.h"
#include "vector/column.h"

typedef struct Variance
{
	FuseTotal values; /* these two are the state of the family for decimals */
	FuseTotal squares;
	FuseTransitionState others;
} Variance;

static void
variance_bind(FuseFunction *function, const Aggref *call)
{
	Assert(fuse_variance_family.state_size == offsetof(Variance, others));
	function->extra = fuse_transition_create(function, true);
}

static void
variance_add(FuseFunction *function, const FuseArguments *input)
{
	FuseArguments decimals = *input;
	uint16 rows[FUSE_BATCH_ROWS];

	fuse_transition_use(function->extra, &input->states.store->callbacks);
	if (input->vector.rep == FUSE_REP_BYTES)
	{
		decimals.rows = rows;
		decimals.count = 0;
	}
	for (int i = 0; input->vector.rep == FUSE_REP_BYTES && i < input->count; i++)
	{
		int row = fuse_argument_row(input, i);
		FuseBytes bytes = fuse_row_bytes(&input->vector, row);

		if (fuse_decimal_from_numeric(bytes, &(int128){0}, &(int){0}))
			rows[decimals.count++] = row;
		else
			fuse_transition_advance(
				function->extra, &((Variance *) fuse_argument_state(input, row))->others,
				&(Datum){fuse_varlena_from(bytes, CurrentMemoryContext)}, &(bool){false});
	}
	if (decimals.count > 0)
		fuse_variance_family.add(function, &decimals);
}

static void
variance_pack(FuseFunction *function, const void *state, StringInfo out)
{
	fuse_variance_family.pack(function, state, out);
	fuse_transition_use(function->extra, &function->store->callbacks);
	fuse_transition_pack(function->extra, &((const Variance *) state)->others, out);
}

static void
variance_merge(FuseFunction *function, void *state, const void *other, const char **packed,
			   MemoryContext context)
{
	fuse_variance_family.merge(function, state, other, packed, context);
	fuse_transition_use(function->extra, &function->store->callbacks);
	fuse_transition_merge(function->extra, &((Variance *) state)->others,
						  &((const Variance *) other)->others, packed);
}

/* A total's serial form is its binary one, but with 32 bits for each of the four leading fields. */
static void
send_total(StringInfo out, const FuseTotal *total)
{
	FuseBytes binary =
		fuse_varlena_payload(DirectFunctionCall1(numeric_send, fuse_total_value(total)));
	StringInfoData in = {unconstify(char *, binary.data), (int) binary.len};

	for (int field = 0; field < 4; field++)
		pq_sendint32(out, (int16) pq_getmsgint(&in, sizeof(int16)));
	pq_sendbytes(out, in.data + in.cursor, in.len - in.cursor);
}

/* What numeric_serialize() would make of the decimals. */
static Datum
serialize_totals(const Variance *state)
{
	StringInfoData out;

	pq_begintypsend(&out);
	pq_sendint64(&out, fuse_total_rows(&state->values));
	send_total(&out, &state->values);
	send_total(&out, &state->squares);

	/* The largest scale and its count serve only windows.  No decimal is NaN or infinite. */
	pq_sendint32(&out, 0);
	for (int count = 0; count < 4; count++)
		pq_sendint64(&out, 0);
	return PointerGetDatum(pq_endtypsend(&out));
}

static NullableDatum
variance_result(FuseFunction *function, const FuseStates *states, int row)
{
	Variance *state = FUSE_STATE(*states, row);

	fuse_transition_use(function->extra, &states->store->callbacks);
	if (fuse_total_rows(&state->values) > 0)
		fuse_transition_combine(function->extra, &state->others,
								(NullableDatum){serialize_totals(state)});
	state->values = state->squares = (FuseTotal){0};
	return fuse_transition_finish(function->extra, &state->others, NULL, function->results);
}

static void
variance_finish(FuseFunction *function, const FuseOutput *output)
{
	bool has_others = false;

	FUSE_EACH_RESULT(output, Variance, has_others |= state->others.is_started);
	if (has_others)
		fuse_output_datums(function, output, variance_result);
	else
		fuse_variance_family.finish(function, output);
}

const FuseFamily fuse_free_variance_family = {.state_size = sizeof(Variance),
											  .add = variance_add,
											  .merge = variance_merge,
											  .finish = variance_finish,
											  .pack = variance_pack,
											  .bind = variance_bind,
											  .share = fuse_share_always,
											  .needs_rows = true};
