/*
 * commit.c
 *		Makes what a transaction has written a snapshot of each table, or drops it.
 *
 * Statements leave notes of what they did.  Just before the commit, the pending writes are flushed
 * and the notes become one row of fuse.snapshot for each table.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/schema.h"
#include "context.h"
#include "table/activity.h"
#include "table/pending/buffer.h"
#include "table/pending/claim_set.h"
#include "table/read/fate.h"
#include "table/read/locate.h"
#include "table/table.h"
#include "table/write/commit.h"

/* In TopTransactionContext. */
static List *created_tables;

/* Whether our work at pre-commit is over. */
static bool finished;

void
fuse_transaction_note(Relation rel, FuseOperation operation)
{
	fuse_pending_note(fuse_pending_get(rel), operation);
}

void
fuse_transaction_note_created(Relation rel)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	created_tables = lappend_oid(created_tables, RelationGetRelid(rel));
	MemoryContextSwitchTo(caller);
}

/* Records when the tables that this transaction made began, even if they are still empty. */
static void
record_storages(void)
{
	ListCell *cell;

	foreach(cell, created_tables)
	{
		Relation rel;

		if (!fuse_is_table_oid(lfirst_oid(cell)))
			continue;
		rel = table_open(lfirst_oid(cell), NoLock);
		fuse_storage_row_move(fuse_table_ensure_storage(rel), RelationGetRelid(rel));
		table_close(rel, NoLock);
	}
	created_tables = NIL;
}

/* Lets enable_auto_vacuum act on a table, and returns where its history starts from now on. */
static TimestampTz
apply_retention(const FusePending *pending, const FuseCommit *commit, FuseFlushScope scope,
				FuseRetentionRule rule)
{
	bool bulky = pending->wrote_block || (commit->operations & FUSE_OP_TRUNCATE) != 0;
	TimestampTz keeps_since;
	Relation rel;

	/* The relation that a rewrite wrote to is gone. */
	if (!fuse_commit_is_listed(commit) || !fuse_is_table_oid(pending->relid))
		return 0;

	rel = table_open(pending->relid, NoLock);
	keeps_since = rule(rel, bulky && scope == FUSE_FLUSH_COMMIT);
	table_close(rel, NoLock);
	return keeps_since;
}

/* Turns the notes into a snapshot row for each table. */
static void
record_commits(FuseFlushScope scope, FuseRetentionRule rule)
{
	List *commits = NIL;
	dlist_iter iter;

	dlist_foreach(iter, &fuse_pendings)
	{
		FusePending *pending = dlist_container(FusePending, link, iter.cur);
		FuseCommit *commit;
		ListCell *cell;

		if (pending->dropped_by != InvalidSubTransactionId || pending->notes == NIL)
			continue;

		/* No subtransaction is left to keep a write out of the manifests. */
		Assert(!fuse_transaction_holds_writes(pending->storage));

		commit = palloc0(sizeof(FuseCommit));
		commit->storage = pending->storage;
		commit->query_ids = palloc(list_length(pending->notes) * sizeof(pg_uuid_t));
		foreach(cell, pending->notes)
		{
			const FuseNote *note = lfirst(cell);

			commit->operations |= note->operations;
			if (commit->nquery_ids == 0 ||
				!fuse_note_is_of(note, &commit->query_ids[commit->nquery_ids - 1]))
				commit->query_ids[commit->nquery_ids++] = note->query_id;
		}
		commit->keeps_since = apply_retention(pending, commit, scope, rule);
		commits = lappend(commits, commit);
		pending->notes = NIL;
	}
	if (commits != NIL)
		fuse_history_record(commits);
}

void
fuse_transaction_finish(FuseFlushScope scope, FuseRetentionRule rule)
{
	MemoryContext caller;

	finished = true;
	if (dlist_is_empty(&fuse_pendings) && created_tables == NIL)
		return;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	PushActiveSnapshot(GetTransactionSnapshot());
	FUSE_WITH(commits, scope == FUSE_FLUSH_COMMIT, fuse_flush_tables(scope));
	record_storages();
	record_commits(scope, rule);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
}

bool
fuse_transaction_is_finished(void)
{
	return finished;
}

void
fuse_transaction_hand_up(SubTransactionId child, SubTransactionId parent)
{
	dlist_iter iter;

	dlist_reverse_foreach(iter, &fuse_pendings_by_use)
	{
		FusePending *pending = dlist_container(FusePending, use_link, iter.cur);

		if (pending->used_by < child)
			break;
		fuse_buffer_hand_up(pending, child, parent);
		fuse_claim_sets_hand_up(pending, child, parent);
		fuse_notes_hand_up(pending, child, parent);
		if (pending->dropped_by >= child)
			pending->dropped_by = parent;

		/* The table may be gone, or its lock; positions taken in advance can't be given back. */
		if (parent == InvalidSubTransactionId)
		{
			pending->next_position = pending->end_position = pending->positions_taken = 0;
			pending->lenders_locked = false;
		}
	}
	if (parent == InvalidSubTransactionId)
	{
		fuse_locate_forget();
		fuse_fates_forget_own();
	}
}

void
fuse_transaction_note_activity(void)
{
	dlist_iter iter;

	dlist_foreach(iter, &fuse_pendings)
	{
		FusePending *pending = dlist_container(FusePending, link, iter.cur);

		if (pending->dropped_by == InvalidSubTransactionId)
			fuse_activity_note(MyDatabaseId, pending->relid, false);
	}
}

void
fuse_transaction_forget(void)
{
	fuse_transaction_hand_up(TopSubTransactionId, InvalidSubTransactionId);
	fuse_pendings_forget();
	created_tables = NIL;
	finished = false;
}
