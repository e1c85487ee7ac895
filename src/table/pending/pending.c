/*
 * pending.c
 *		Keeps a FusePending for each storage that the current transaction has written to.
 *
 * They are found by storage, since a table rewrite moves a storage from one relation to another.
 * Each also collects notes of what the statements did, which become the commit's snapshot row.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "table/block/inherited.h"
#include "table/pending/pending.h"
#include "table/query_id.h"
#include "table/table.h"

dlist_head fuse_pendings = DLIST_STATIC_INIT(fuse_pendings);
dlist_head fuse_pendings_by_use = DLIST_STATIC_INIT(fuse_pendings_by_use);

/* These are in TopTransactionContext. */
static HTAB *pending_by_storage;
static FusePending *latest_pending;

FusePending *
fuse_pending_find(FuseStorageId storage)
{
	if (latest_pending != NULL && latest_pending->storage == storage)
		return latest_pending;
	return pending_by_storage ? hash_search(pending_by_storage, &storage, HASH_FIND, NULL) : NULL;
}

void
fuse_pending_use(FusePending *pending)
{
	if (pending->used_by >= GetCurrentSubTransactionId())
		return;
	pending->used_by = GetCurrentSubTransactionId();
	dlist_move_tail(&fuse_pendings_by_use, &pending->use_link);
}

FusePending *
fuse_pending_get(Relation rel)
{
	FuseStorageId storage = fuse_table_ensure_storage(rel);
	FusePending *pending = fuse_pending_find(storage);

	/* No xid can be assigned later, in parallel mode. */
	(void) GetCurrentTransactionId();

	if (pending == NULL)
	{
		HASHCTL control = {.keysize = sizeof(FuseStorageId),
						   .entrysize = sizeof(FusePending),
						   .hcxt = TopTransactionContext};

		if (pending_by_storage == NULL)
			pending_by_storage = hash_create("fuse pending writes", 8, &control,
											 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		pending = hash_search(pending_by_storage, &storage, HASH_ENTER, NULL);
		*pending = (FusePending){.storage = storage, .relid = RelationGetRelid(rel)};
		dlist_init(&pending->sealed);
		dlist_init(&pending->claim_sets);
		dlist_push_tail(&fuse_pendings, &pending->link);
		dlist_push_tail(&fuse_pendings_by_use, &pending->use_link);
	}
	fuse_pending_use(pending);

	if (!pending->lenders_locked)
	{
		fuse_table_lock_lenders(rel);
		pending->lenders_locked = true;
	}

	/* A rewrite fills a storage under one relation, and then gives it to another. */
	pending->relid = RelationGetRelid(rel);
	return latest_pending = pending;
}

bool
fuse_note_is_of(const FuseNote *note, const pg_uuid_t *query_id)
{
	return memcmp(&note->query_id, query_id, sizeof(pg_uuid_t)) == 0;
}

void
fuse_pending_note(FusePending *pending, FuseOperation operation)
{
	FuseNote *note = pending->notes != NIL ? llast(pending->notes) : NULL;
	const pg_uuid_t *query_id = fuse_query_id();

	if (note == NULL || note->owner != GetCurrentSubTransactionId() ||
		!fuse_note_is_of(note, query_id))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		note = palloc(sizeof(FuseNote));
		*note = (FuseNote){GetCurrentSubTransactionId(), 0, *query_id};
		pending->notes = lappend(pending->notes, note);
		MemoryContextSwitchTo(caller);
	}
	note->operations |= operation;
}

void
fuse_notes_hand_up(FusePending *pending, SubTransactionId child, SubTransactionId parent)
{
	for (int i = list_length(pending->notes) - 1; i >= 0; i--)
	{
		FuseNote *note = list_nth(pending->notes, i);
		FuseNote *previous = i > 0 ? list_nth(pending->notes, i - 1) : NULL;

		if (note->owner < child)
			break;
		if (parent != InvalidSubTransactionId)
		{
			note->owner = parent;
			if (previous == NULL || previous->owner != parent ||
				!fuse_note_is_of(previous, &note->query_id))
				continue;
			previous->operations |= note->operations;
		}
		pending->notes = list_delete_nth_cell(pending->notes, i);
		pfree(note);
	}
}

void
fuse_pendings_forget(void)
{
	dlist_init(&fuse_pendings);
	dlist_init(&fuse_pendings_by_use);
	pending_by_storage = NULL;
	latest_pending = NULL;
}
