/*
 * affine.c
 *		Finds arguments that add a constant to an integer, or multiply it by one.
 *
 * They are never evaluated, but must still fail where they would overflow.  Each is monotonic, so the
 * least and the greatest x of a batch tell that.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "executor/aggregate/function/affine.h"
#include "vector/type.h"

#define INTEGER_CASES(op)                                                                          \
	case F_INT2##op:                                                                               \
	case F_INT24##op:                                                                              \
	case F_INT42##op:                                                                              \
	case F_INT4##op:                                                                               \
	case F_INT82##op:                                                                              \
	case F_INT28##op:                                                                              \
	case F_INT84##op:                                                                              \
	case F_INT48##op:                                                                              \
	case F_INT8##op

static int128
greatest_of(Oid type)
{
	return type == INT2OID ? PG_INT16_MAX : type == INT4OID ? PG_INT32_MAX : PG_INT64_MAX;
}

/* Sets the factor and the offset.  False unless the function is one of those. */
static bool
describe(FuseAffine *affine, Oid function, const Const *constant, bool is_first)
{
	int128 value = constant->constlen == sizeof(int64)	 ? DatumGetInt64(constant->constvalue)
				   : constant->constlen == sizeof(int32) ? DatumGetInt32(constant->constvalue)
														 : DatumGetInt16(constant->constvalue);

	/* clang-format off */
	switch (function)
	{
		INTEGER_CASES(PL):
			*affine = (FuseAffine){1, value};
			return true;
		INTEGER_CASES(MI):
			*affine = is_first ? (FuseAffine){-1, value} : (FuseAffine){1, -value};
			return true;
		INTEGER_CASES(MUL):
			*affine = (FuseAffine){value, 0};
			return value != 0;
		default:
			return false;
	}
	/* clang-format on */
}

FuseAffine *
fuse_affine_extract(Expr **argument)
{
	OpExpr *op = (OpExpr *) *argument;
	FuseAffine affine;
	bool is_first;
	Const *constant;
	Node *x;
	int128 one_end;
	int128 other_end;
	int128 reach;

	if (!IsA(op, OpExpr) || list_length(op->args) != 2)
		return NULL;
	is_first = IsA(linitial(op->args), Const);
	constant = list_nth(op->args, is_first ? 0 : 1);
	x = list_nth(op->args, is_first ? 1 : 0);
	if (!IsA(constant, Const) || constant->constisnull ||
		!describe(&affine, op->opfuncid, constant, is_first) ||
		fuse_column_type(exprType(x))->rep != fuse_column_type(op->opresulttype)->rep)
		return NULL;

	/* A division that isn't exact has no offset, and so rounds inward. */
	affine.type = op->opresulttype;
	one_end = (-greatest_of(affine.type) - 1 - affine.offset) / affine.factor;
	other_end = (greatest_of(affine.type) - affine.offset) / affine.factor;
	affine.low = Min(one_end, other_end);
	affine.high = Max(one_end, other_end);
	reach = greatest_of(exprType(x));
	affine.can_overflow = affine.low > -reach - 1 || affine.high < reach;
	*argument = (Expr *) x;
	return memcpy(palloc(sizeof(FuseAffine)), &affine, sizeof(FuseAffine));
}

#define FIND_EXTREMES(type)                                                                        \
	do                                                                                             \
	{                                                                                              \
		const type *values = input->vector.values;                                                 \
		type low = values[fuse_row_entry(&input->vector, fuse_argument_row(input, 0))];            \
		type high = low;                                                                           \
                                                                                                   \
		FUSE_EACH_ROW(input, low = Min(low, values[entry]); high = Max(high, values[entry]));      \
		least = low;                                                                               \
		greatest = high;                                                                           \
	} while (0)

void
fuse_affine_check(List *affines, const FuseArguments *input)
{
	int64 least;
	int64 greatest;
	ListCell *cell;

	if (input->vector.rep == FUSE_REP_INT32)
		FIND_EXTREMES(int32);
	else
		FIND_EXTREMES(int64);
	foreach(cell, affines)
	{
		const FuseAffine *affine = lfirst(cell);

		if (least < affine->low || greatest > affine->high)
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					affine->type == INT2OID	  ? errmsg("smallint out of range")
					: affine->type == INT4OID ? errmsg("integer out of range")
											  : errmsg("bigint out of range"));
	}
}
