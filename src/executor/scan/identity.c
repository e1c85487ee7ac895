/*
 * identity.c
 *		Adds ctid and tableoid to a scan's batches, as two columns after the table's own.
 *
 * UPDATE, DELETE and MERGE read them of every table, and their plans could otherwise pass only tuples.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "executor/scan/scan_internal.h"
#include "table/table.h"
#include "vector/selection.h"

typedef struct FuseIdentity
{
	FuseBatch *rows; /* the scanner's */
	FuseBatch *batch;
	int natts;

	Oid relid;
	FuseBytes relid_entry;
	uint64 relid_dictionary;

	/* Made when they are first asked for, since most partitions may have no row to give. */
	ItemPointerData *tids;
	FuseBytes *tid_entries;
} FuseIdentity;

static void
load_tids(FuseIdentity *identity, FuseVector *vector)
{
	const FuseSelection *selection = &identity->rows->selection;
	const FusePosition *positions = fuse_batch_column(identity->rows, FUSE_ATTR_POSITION)->values;

	if (identity->tids == NULL)
	{
		MemoryContext context = GetMemoryChunkContext(identity);

		identity->tids = MemoryContextAllocZero(context, FUSE_BATCH_ROWS * sizeof(ItemPointerData));
		identity->tid_entries = MemoryContextAlloc(context, FUSE_BATCH_ROWS * sizeof(FuseBytes));
		for (int row = 0; row < FUSE_BATCH_ROWS; row++)
			identity->tid_entries[row] =
				(FuseBytes){(const char *) &identity->tids[row], sizeof(ItemPointerData)};
	}
	for (int i = 0; i < selection->count; i++)
		fuse_position_to_tid(positions[selection->rows[i]], &identity->tids[selection->rows[i]]);
	*vector = (FuseVector){
		.rep = FUSE_REP_BYTES, .count = identity->rows->count, .values = identity->tid_entries};
}

static void
load_column(FuseBatch *batch, AttrNumber attnum, FuseVector *vector)
{
	static const uint32 zeros[FUSE_BATCH_ROWS] = {0};
	FuseIdentity *identity = batch->owner;
	FuseBatch *rows = identity->rows;

	if (rows->selection.count > batch->selection.count)
		fuse_selection_slice(&rows->selection, &batch->selection, 0, batch->selection.count);
	if (attnum <= identity->natts)
		*vector = *fuse_batch_column(rows, attnum);
	else if (attnum == identity->natts + 1)
		load_tids(identity, vector);
	else
		*vector = (FuseVector){.rep = FUSE_REP_BYTES,
							   .count = batch->count,
							   .values = &identity->relid_entry,
							   .codes = zeros,
							   .dictionary_size = 1,
							   .dictionary_id = identity->relid_dictionary};
}

static FuseIdentity *
create_identity(Relation rel)
{
	FuseIdentity *identity = palloc0(sizeof(FuseIdentity));
	int natts = RelationGetNumberOfAttributes(rel);
	TupleDesc desc = CreateTemplateTupleDesc(natts + 2);

	for (AttrNumber attnum = 1; attnum <= natts; attnum++)
		TupleDescCopyEntry(desc, attnum, RelationGetDescr(rel), attnum);
	TupleDescInitEntry(desc, (AttrNumber) (natts + 1), "ctid", TIDOID, -1, 0);
	TupleDescInitEntry(desc, (AttrNumber) (natts + 2), "tableoid", OIDOID, -1, 0);
	identity->batch = fuse_batch_derive(desc, load_column, identity);
	identity->natts = natts;
	identity->relid = RelationGetRelid(rel);
	identity->relid_entry = (FuseBytes){(const char *) &identity->relid, sizeof(Oid)};
	identity->relid_dictionary = fuse_dictionary_new_id();
	return identity;
}

static Node *
renumber_columns(Node *node, void *context)
{
	const FuseIdentity *identity = context;
	Var *var;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, renumber_columns, context);
	var = copyObjectImpl(node);
	if (var->varattno == SelfItemPointerAttributeNumber)
		var->varattno = (AttrNumber) (identity->natts + 1);
	else if (var->varattno == TableOidAttributeNumber)
		var->varattno = (AttrNumber) (identity->natts + 2);
	return (Node *) var;
}

List *
fuse_scan_serve_identity(FuseOperator *op, List *exprs)
{
	FuseScanState *state = (FuseScanState *) op;

	if (!bms_is_member(COLUMN_MEMBER(SelfItemPointerAttributeNumber), state->output_columns) &&
		!bms_is_member(COLUMN_MEMBER(TableOidAttributeNumber), state->output_columns))
		return exprs;
	state->identity = create_identity(op->css.ss.ss_currentRelation);
	return (List *) renumber_columns((Node *) exprs, state->identity);
}

FuseBatch *
fuse_identity_add(FuseIdentity *identity, FuseBatch *batch)
{
	identity->rows = batch;
	fuse_batch_renew(identity->batch, batch->count, &batch->selection);
	return identity->batch;
}
