/*
 * node.c
 *		Every kind of node is created and evaluated through this file.  A node owns the memory of
 *		its result, which is allocated at first use and serves every batch.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "expr/node.h"
#include "vector/column.h"
#include "vector/selection.h"
#include "vector/type.h"

void *
fuse_node_create(FuseExpression *expression, Size size, FuseNodeEvaluate evaluate, Expr *expr,
				 List *args)
{
	FuseNode *node = palloc0(size);
	TupleDesc desc = CreateTemplateTupleDesc(1);
	ListCell *cell;

	TupleDescInitEntry(desc, 1, NULL, exprType((Node *) expr), -1, 0);
	node->evaluate = evaluate;
	node->expression = expression;
	node->expr = expr;
	node->attr = TupleDescAttr(desc, 0);
	node->rep = fuse_column_type(node->attr->atttypid)->rep;
	node->numeric = fuse_column_type(node->attr->atttypid)->type == NUMERICOID;
	node->args = palloc(list_length(args) * sizeof(FuseNode *));
	foreach(cell, args)
		node->args[node->nargs++] = fuse_node_compile(expression, lfirst(cell));
	return node;
}

const FuseVector *
fuse_node_evaluate(FuseNode *node, FuseBatch *batch, const FuseSelection *selection)
{
	Assert(selection->count > 0);
	Assert(selection->rows[selection->count - 1] < batch->count);
	check_stack_depth();
	return node->evaluate(node, batch, selection);
}

const FuseVector *
fuse_node_decimals(FuseNode *node, const FuseVector *vector, const FuseSelection *selection)
{
	if (!node->numeric || node->constant || vector->rep != FUSE_REP_BYTES)
		return vector;
	if (node->decimals == NULL)
		node->decimals = MemoryContextAlloc(node->expression->context, sizeof(FuseDecimalSpace));
	return fuse_decimals_from_numerics(vector, selection, node->decimals);
}

void
fuse_node_select(FuseNode *node, FuseBatch *batch, FuseSelection *selection)
{
	if (selection->count == 0)
		return;
	check_stack_depth();
	if (node->select != NULL)
		node->select(node, batch, selection);
	else
		fuse_selection_keep_true(selection, node->evaluate(node, batch, selection));
}

/* Numbers from an earlier batch can stay in the values, but its pointers would be stale. */
void *
fuse_node_begin(FuseNode *node, FuseRep rep, int count)
{
	if (node->width < fuse_rep_width(rep))
	{
		node->width = fuse_rep_width(rep);
		node->values =
			MemoryContextAllocZero(node->expression->context, (Size) FUSE_BATCH_ROWS * node->width);
	}
	if (rep == FUSE_REP_BYTES)
		fuse_values_clear(node->values, rep, count);
	else if (rep != node->result.rep)
		fuse_values_clear(node->values, rep, FUSE_BATCH_ROWS);
	node->result = (FuseVector){.rep = rep, .count = count, .values = node->values};
	return node->values;
}

uint8 *
fuse_node_nulls(FuseNode *node)
{
	if (node->nulls == NULL)
		node->nulls = MemoryContextAlloc(node->expression->context, FUSE_BATCH_ROWS);
	if (node->result.nulls == NULL)
		node->result.nulls = memset(node->nulls, 0, node->result.count);
	return node->nulls;
}

MemoryContext
fuse_node_scratch(FuseNode *node)
{
	if (node->scratch == NULL)
		node->scratch = AllocSetContextCreate(node->expression->context, "fuse expression values",
											  ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(node->scratch);
	return node->scratch;
}

/* A copy of a Datum's bytes. */
static FuseBytes
copy_bytes(Form_pg_attribute attr, Datum value)
{
	char *copy;

	if (attr->attlen < 0)
		return fuse_varlena_payload(PointerGetDatum(PG_DETOAST_DATUM_COPY(value)));

	copy = palloc(attr->attlen);
	if (attr->attbyval)
		store_att_byval(copy, value, attr->attlen);
	else
		memcpy(copy, DatumGetPointer(value), attr->attlen);
	return (FuseBytes){copy, attr->attlen};
}

void
fuse_node_store(const FuseNode *node, void *values, int entry, Datum value)
{
	switch (node->rep)
	{
		case FUSE_REP_BOOL:
			((uint8 *) values)[entry] = DatumGetBool(value);
			break;
		case FUSE_REP_INT32:
			((int32 *) values)[entry] =
				node->attr->attlen == sizeof(int16) ? DatumGetInt16(value) : DatumGetInt32(value);
			break;
		case FUSE_REP_INT64:
			((int64 *) values)[entry] = DatumGetInt64(value);
			break;
		case FUSE_REP_FLOAT4:
			((float4 *) values)[entry] = DatumGetFloat4(value);
			break;
		case FUSE_REP_FLOAT8:
			((float8 *) values)[entry] = DatumGetFloat8(value);
			break;
		default:
			((FuseBytes *) values)[entry] = copy_bytes(node->attr, value);
			break;
	}
}
