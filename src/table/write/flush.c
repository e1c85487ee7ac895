/*
 * flush.c
 *		Moves pending rows and claims into the manifests.
 *
 * That happens at the commit, and earlier when something must see them that can't read this
 * backend's memory: a parallel worker, an index build, or a statement that changes the columns.
 */
#include "postgres.h"

#include "access/table.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

#include "context.h"
#include "table/pending/buffer.h"
#include "table/pending/claim_set.h"
#include "table/pending/sealed.h"
#include "table/table.h"
#include "table/write/flush.h"

static bool
holds_rows(const FusePending *pending)
{
	return pending->open.count > 0 || pending->sealed_count > 0;
}

static bool
holds_writes(FusePending *pending)
{
	return holds_rows(pending) || fuse_claim_sets_have_deletions(pending);
}

void
fuse_pending_flush(FusePending *pending, Relation rel, bool locks)
{
	bool wrote = holds_rows(pending);

	fuse_buffer_seal(pending, rel);
	fuse_sealed_register(pending, rel);
	wrote |= fuse_claim_sets_register(pending, rel, locks);

	/* A serializable scan that began since these writes could not see them. */
	if (wrote)
		CheckForSerializableConflictIn(rel, NULL, InvalidBlockNumber);
}

void
fuse_transaction_flush_table(Relation rel)
{
	FusePending *pending = fuse_pending_find(fuse_table_storage(rel));

	if (pending != NULL)
	{
		fuse_pending_flush(pending, rel, false);
		fuse_buffer_return_positions(pending, rel);
	}
}

bool
fuse_flush_tables(FuseFlushScope scope)
{
	bool complete = true;
	dlist_iter iter;

	dlist_foreach(iter, &fuse_pendings)
	{
		FusePending *pending = dlist_container(FusePending, link, iter.cur);
		bool has_claims = !dlist_is_empty(&pending->claim_sets);
		bool has_positions = pending->next_position < pending->end_position;
		Relation rel;

		if (pending->dropped_by != InvalidSubTransactionId ||
			!(has_claims || (holds_rows(pending) && scope != FUSE_FLUSH_CLAIMS) ||
			  (has_positions && scope >= FUSE_FLUSH_COMMIT)))
			continue;

		rel = table_open(pending->relid, NoLock);

		/* Nobody reads the transient table of a rewrite, which flushes it when it is full. */
		if (scope == FUSE_FLUSH_WRITES && OidIsValid(rel->rd_rel->relrewrite))
		{
			table_close(rel, NoLock);
			continue;
		}
		fuse_pending_flush(pending, rel, scope == FUSE_FLUSH_CLAIMS || scope == FUSE_FLUSH_PREPARE);
		if (scope >= FUSE_FLUSH_COMMIT)
			fuse_buffer_return_positions(pending, rel);
		table_close(rel, NoLock);

		if (holds_writes(pending))
			complete = false;
	}
	return complete;
}

/* Manifest rows can be toasted, which needs a snapshot, and not every caller has one. */
static bool
flush_with_snapshot(FuseFlushScope scope)
{
	bool pushed = !ActiveSnapshotSet();
	bool complete;

	if (dlist_is_empty(&fuse_pendings))
		return true;

	if (pushed)
		PushActiveSnapshot(GetTransactionSnapshot());
	complete = fuse_flush_tables(scope);
	if (pushed)
		PopActiveSnapshot();
	return complete;
}

bool
fuse_transaction_flush(void)
{
	return flush_with_snapshot(FUSE_FLUSH_WRITES);
}

bool
fuse_transaction_holds_writes(FuseStorageId storage)
{
	FusePending *pending = fuse_pending_find(storage);

	return pending != NULL && holds_writes(pending);
}

void
fuse_pending_spill(void)
{
	flush_with_snapshot(FUSE_FLUSH_CLAIMS);
}

void
fuse_transaction_end_write(void)
{
	if (fuse_context.writes_through)
		flush_with_snapshot(FUSE_FLUSH_WRITES);
}

void
fuse_transaction_end_statement(void)
{
	if (fuse_claim_sets_hold_much())
		fuse_pending_spill();
}
