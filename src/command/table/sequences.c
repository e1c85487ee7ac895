/*
 * sequences.c
 *		Moves a table's sequences past the values of rows that are put back.
 *
 * After TRUNCATE ... RESTART IDENTITY and a FLASHBACK, the next INSERT would otherwise get the key
 * of such a row.  No sequence is moved back, since the values that it has given may be in use
 * elsewhere.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "command/table/sequences.h"

typedef struct Sequence
{
	FormData_pg_sequence form;
	int index;		 /* the column's number, less one */
	Oid type;		 /* and its base type */
	Datum bounds[2]; /* the sequence's, as numerics */
	bool has_value;
	int64 furthest; /* of the values noted, in the sequence's direction */
} Sequence;

static List *
add_sequence(List *sequences, Relation rel, Oid relid)
{
	Sequence *sequence = palloc0(sizeof(Sequence));
	HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(relid));
	Oid table;
	int32 column;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for sequence %u", relid);
	sequence->form = *(Form_pg_sequence) GETSTRUCT(tuple);
	ReleaseSysCache(tuple);
	sequence->bounds[0] = NumericGetDatum(int64_to_numeric(sequence->form.seqmin));
	sequence->bounds[1] = NumericGetDatum(int64_to_numeric(sequence->form.seqmax));

	if (!sequenceIsOwned(relid, DEPENDENCY_AUTO, &table, &column) &&
		!sequenceIsOwned(relid, DEPENDENCY_INTERNAL, &table, &column))
		return sequences;
	sequence->index = get_attnum(RelationGetRelid(rel), get_attname(table, column, false)) - 1;
	sequence->type = getBaseType(TupleDescAttr(RelationGetDescr(rel), sequence->index)->atttypid);
	return lappend(sequences, sequence);
}

/* A partition's sequences belong to the tables above it. */
List *
fuse_sequences_find(Relation rel)
{
	Oid relid = RelationGetRelid(rel);
	List *sequences = NIL;
	ListCell *table;
	ListCell *cell;

	foreach(table,
			lcons_oid(relid, rel->rd_rel->relispartition ? get_partition_ancestors(relid) : NIL))
	{
		foreach(cell, getOwnedSequences(lfirst_oid(table)))
			sequences = add_sequence(sequences, rel, lfirst_oid(cell));
	}
	return sequences;
}

/* The number in a value, if it is one that the sequence could give. */
static bool
to_integer(const Sequence *sequence, Datum value, int64 *number)
{
	const FormData_pg_sequence *form = &sequence->form;

	if (sequence->type == INT2OID)
		*number = DatumGetInt16(value);
	else if (sequence->type == INT4OID)
		*number = DatumGetInt32(value);
	else if (sequence->type == INT8OID)
		*number = DatumGetInt64(value);
	else if (sequence->type == NUMERICOID &&
			 DatumGetBool(DirectFunctionCall2(numeric_ge, value, sequence->bounds[0])) &&
			 DatumGetBool(DirectFunctionCall2(numeric_le, value, sequence->bounds[1])))
		*number = DatumGetInt64(DirectFunctionCall1(numeric_int8, value));
	else
		return false;
	return *number >= form->seqmin && *number <= form->seqmax;
}

static bool
comes_later(const Sequence *sequence, int64 value, int64 other)
{
	return sequence->form.seqincrement > 0 ? value > other : value < other;
}

void
fuse_sequences_note_row(List *sequences, const Datum *values, const bool *isnull)
{
	ListCell *cell;

	foreach(cell, sequences)
	{
		Sequence *sequence = lfirst(cell);
		int64 value;

		if (isnull[sequence->index] || !to_integer(sequence, values[sequence->index], &value))
			continue;
		if (!sequence->has_value || comes_later(sequence, value, sequence->furthest))
			sequence->furthest = value;
		sequence->has_value = true;
	}
}

/*
 * Whether the sequence may yet give a value that was noted, from its row or from a backend's cache.
 * If so, sets *value to the one that it must go on after.
 */
static bool
is_behind(const Sequence *sequence, int64 *value)
{
	Relation rel = relation_open(sequence->form.seqrelid, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, SnapshotSelf, 0, NULL);
	int64 last;
	bool called;
	bool isnull;

	if (!table_scan_getnextslot(scan, ForwardScanDirection, slot))
		elog(ERROR, "sequence %u has no row", sequence->form.seqrelid);
	last = DatumGetInt64(slot_getattr(slot, SEQ_COL_LASTVAL, &isnull));
	called = DatumGetBool(slot_getattr(slot, SEQ_COL_CALLED, &isnull));
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	relation_close(rel, NoLock);
	*value = comes_later(sequence, last, sequence->furthest) ? last : sequence->furthest;
	return comes_later(sequence, sequence->furthest, last) ||
		   (called && sequence->form.seqcache > 1) || (sequence->furthest == last && !called);
}

void
fuse_sequences_advance(List *sequences)
{
	ListCell *cell;

	foreach(cell, sequences)
	{
		Sequence *sequence = lfirst(cell);
		Oid relid = sequence->form.seqrelid;
		int64 value;

		if (!sequence->has_value || !is_behind(sequence, &value))
			continue;

		/* This keeps nextval() from overtaking us, and so from being set back. */
		LockRelationOid(relid, ShareRowExclusiveLock);
		if (!is_behind(sequence, &value))
			continue;

		/* A new file rolls back with us, and makes other backends forget the values they cached. */
		ResetSequence(relid);
		DirectFunctionCall2(setval_oid, ObjectIdGetDatum(relid), Int64GetDatum(value));
	}
}

void
fuse_sequences_pass_rows(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	List *sequences = fuse_sequences_find(rel);

	if (sequences != NIL)
	{
		Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
		TupleTableSlot *slot = table_slot_create(rel, NULL);
		TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);

		while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
		{
			CHECK_FOR_INTERRUPTS();
			slot_getallattrs(slot);
			fuse_sequences_note_row(sequences, slot->tts_values, slot->tts_isnull);
		}
		table_endscan(scan);
		ExecDropSingleTupleTableSlot(slot);
		UnregisterSnapshot(snapshot);
		fuse_sequences_advance(sequences);
	}
	relation_close(rel, NoLock);
}
