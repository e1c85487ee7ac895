/*
 * family.c
 *		The families share these helpers, which pack the bytes that a state points to and fill
 *		outputs.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat.h"
#include "executor/aggregate/function/family.h"
#include "vector/column.h"
#include "vector/decimal.h"
#include "vector/type.h"

void
fuse_pack_bytes(StringInfo out, FuseBytes bytes)
{
	appendBinaryStringInfoNT(out, (const char *) &bytes.len, sizeof(bytes.len));
	appendBinaryStringInfoNT(out, bytes.data, bytes.len);
}

FuseBytes
fuse_unpack_bytes(const char **packed)
{
	FuseBytes bytes = {.data = *packed + sizeof(bytes.len)};

	memcpy(&bytes.len, *packed, sizeof(bytes.len));
	*packed = bytes.data + bytes.len;
	return bytes;
}

Datum
fuse_varlena_from(FuseBytes payload, MemoryContext context)
{
	char *varlena = MemoryContextAlloc(context, VARHDRSZ + payload.len);

	SET_VARSIZE(varlena, VARHDRSZ + payload.len);
	memcpy(varlena + VARHDRSZ, payload.data, payload.len);
	return PointerGetDatum(varlena);
}

FuseBytes *
fuse_output_bytes(const FuseOutput *output)
{
	output->vector->rep = FUSE_REP_BYTES;
	fuse_values_clear(output->values, FUSE_REP_BYTES, output->vector->count);
	return output->values;
}

void
fuse_output_decimals(const FuseOutput *output, int scale)
{
	const int128 limit = fuse_powers_of_ten[FUSE_DECIMAL64_DIGITS];
	const int128 *wide = output->values;
	bool fits = scale <= FUSE_DECIMAL64_DIGITS;

	for (int row = 0; row < output->vector->count; row++)
		fits &= wide[row] > -limit && wide[row] < limit;
	for (int row = 0; fits && row < output->vector->count; row++)
		((int64 *) output->values)[row] = (int64) wide[row];
	output->vector->rep = fits ? FUSE_REP_DECIMAL64 : FUSE_REP_DECIMAL128;
	output->vector->scale = scale;
}

static FuseVectorBuilder *
make_builder(const FuseFunction *function)
{
	MemoryContext caller = MemoryContextSwitchTo(function->context);
	FuseVectorBuilder *builder = palloc(sizeof(FuseVectorBuilder));
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, NULL, function->result_type, -1, 0);
	fuse_builder_init(builder, TupleDescAttr(desc, 0), fuse_column_type(function->result_type)->rep,
					  0, FUSE_BATCH_ROWS);
	MemoryContextSwitchTo(caller);
	return builder;
}

void
fuse_output_datums(FuseFunction *function, const FuseOutput *output, FuseDatumResult compute)
{
	int count = output->vector->count;
	Datum *values = output->values;
	bool *isnull = memset(palloc(count), true, count);

	MemoryContextSwitchTo(function->scratch);
	for (int i = 0; i < output->selection->count; i++)
	{
		int row = output->selection->rows[i];
		NullableDatum result = compute(function, &output->states, row);

		values[row] = result.value;
		isnull[row] = result.isnull;
		if (!function->scratch->isReset)
			MemoryContextReset(function->scratch);
	}
	MemoryContextSwitchTo(function->results);

	if (function->builder == NULL)
		function->builder = make_builder(function);
	function->builder->vector.count = 0;
	fuse_builder_append(function->builder, values, isnull, count);
	*output->vector = function->builder->vector;
}

void
fuse_share_always(FuseFunction *owner, const FuseFunction *other)
{
}
