/*
 * check.c
 *		Finding all that is damaged in a table.
 *
 * Readers raise an error at the first damage, so each part is read in a subtransaction, and the
 * error becomes its problem.  One snapshot gives manifests that agree with each other, and keeps
 * vacuum from their blocks.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/journal/journal.h"
#include "catalog/journal/pack.h"
#include "maintenance/check/check.h"
#include "maintenance/check/positions.h"
#include "maintenance/check/verify.h"
#include "store/metapage.h"
#include "subtransaction.h"
#include "table/manifest/deletion.h"
#include "table/table.h"

/* The name of a Parquet block. */
typedef struct BlockKey
{
	FuseStorageId storage;
	uint64 id;
} BlockKey;

typedef struct Check
{
	Relation rel;
	Snapshot snapshot;
	FuseProblemVisitor visit;
	void *arg;

	FuseStorageId storage;
	FusePosition next_position;
	FusePosition floor;
	FusePositionCheck *position_check;
	bool complete;	 /* the position check has all stored rows */
	bool in_history; /* the pass over the retired segments has begun */
	HTAB *seen;		 /* the BlockKeys so far: compaction leaves a block in several segments */
	MemoryContext entry_context;
	MemoryContext block_context;

	/* What the present step works on, and what it finds. */
	const FuseEntry *entry;
	FuseEntryRow *row;
	const FuseSegment *segment;
	const FuseBlock *block;
	FusePosition *positions;
	int npositions;
} Check;

typedef void (*CheckStep)(void *arg);

/* Whether an error is the fault of what was read, and not of the reader's circumstances. */
static bool
is_damage(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	/*
	 * On a standby, this serialization failure means that the primary has reused a block.  It can't
	 * be a conflict with recovery, which is FATAL within a subtransaction.
	 */
	return category == ERRCODE_INTERNAL_ERROR || category == ERRCODE_SYSTEM_ERROR ||
		   (error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE && RecoveryInProgress());
}

/* Runs a step in CurrentMemoryContext, and returns the error if it meets damage. */
static ErrorData *
attempt(Check *check, CheckStep step)
{
	ErrorData *error = fuse_try(step, check);

	if (error != NULL && !is_damage(error))
		ReThrowError(error);
	return error;
}

/* Reports an error as a problem.  Our own errors give their cause in the detail. */
static void
report_error(const Check *check, const ErrorData *error, FuseProblem problem)
{
	problem.problem = error->sqlerrcode == ERRCODE_DATA_CORRUPTED && error->detail != NULL
						  ? error->detail
						  : error->message;
	check->visit(&problem, check->arg);
}

static void
report_store(void *arg, const char *location, const char *problem)
{
	const Check *check = arg;

	check->visit(&(FuseProblem){location, problem}, check->arg);
}

static void
report_positions(void *arg, FusePosition first, FusePosition last, const char *problem)
{
	const Check *check = arg;

	check->visit(&(FuseProblem){"manifests", problem, false, first, last}, check->arg);
}

/* Reads the metapage, after the snapshot, so that it covers all entries which that sees. */
static void
check_metapage(void *arg)
{
	Check *check = arg;
	FuseStorageId storage = fuse_table_storage(check->rel);

	if (storage == 0)
		return;
	check->next_position = fuse_metapage_next_position(check->rel);
	check->storage = storage;
	(void) fuse_store_capacity(check->rel);
}

static void
check_directory(void *arg)
{
	Check *check = arg;

	fuse_store_check(check->rel, report_store, check);
}

/* Checks what entries of both manifests have in common, and returns the payload. */
static bytea *
open_entry(const Check *check)
{
	const FuseEntry *entry = check->entry;

	if (!fuse_entry_is_sound(check->row))
		fuse_entry_damaged(entry, "Its columns do not match their checksum.");
	if (entry->last_position >= Min(check->next_position, FUSE_MAX_POSITION + 1))
		fuse_entry_damaged(entry, "It has positions that the metapage has not handed out.");
	if (check->row->item == NULL && !fuse_entry_is_indexed(entry, check->snapshot))
		fuse_entry_damaged(entry, "The manifest's index of positions lacks it.");
	return fuse_entry_payload(check->row);
}

/* Decodes a segment, which stays set even if it then turns out to be wrong. */
static void
check_segment(void *arg)
{
	Check *check = arg;

	check->segment = fuse_segment_decode(check->entry, open_entry(check));
	fuse_segment_verify(check->rel, check->segment);
}

static void
check_block(void *arg)
{
	Check *check = arg;

	check->positions = fuse_block_verify(check->rel, check->block);
}

/* Checks a deletion, and finds the positions that it deletes. */
static void
check_deletion(void *arg)
{
	Check *check = arg;
	const FuseEntry *entry = check->entry;
	bytea *payload = open_entry(check);
	FusePosition *positions;
	FuseDeletion deletion;

	if (entry->added_by == FUSE_CAUSE_TRUNCATE)
	{
		check->floor = Max(check->floor, entry->last_position + 1);
		return;
	}

	fuse_deletion_decode(entry, payload, &deletion);
	positions = palloc(deletion.count * sizeof(FusePosition));
	for (int i = 0; i < deletion.count; i++)
		positions[i] = FUSE_RANGE_START(deletion.range) + deletion.marks[i].offset;
	if (deletion.count == 0 || deletion.count != entry->row_count ||
		positions[0] != entry->first_position ||
		positions[deletion.count - 1] != entry->last_position ||
		FUSE_CLAIM_DELETES(deletion.mode) == (entry->added_by == FUSE_CAUSE_LOCK))
		fuse_entry_damaged(entry, "Its columns do not describe its payload.");

	check->positions = positions;
	check->npositions = FUSE_CLAIM_DELETES(deletion.mode) ? deletion.count : 0;
}

/* Runs a step on an entry, and reports the entry if that fails. */
static bool
check_entry(Check *check, const FuseEntry *entry, FuseEntryRow *row, CheckStep step)
{
	FuseProblem problem = {0};
	ErrorData *error;

	check->entry = entry;
	check->row = row;
	if ((error = attempt(check, step)) == NULL)
		return true;

	if (fuse_entry_is_sound(row))
		problem = (FuseProblem){.in_history = entry->retired != 0,
								.first_position = entry->first_position,
								.last_position = entry->last_position};
	problem.location = fuse_entry_location(entry);
	report_error(check, error, problem);
	return false;
}

/* Stops at the entry that *arg points to, and sets that pointer to NULL. */
static bool
look_for_entry(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	const FuseEntry **wanted = arg;

	if (entry->added == (*wanted)->added && entry->seq == (*wanted)->seq)
		*wanted = NULL;
	return *wanted != NULL;
}

/* Whether the primary's vacuum, which a standby's snapshot doesn't stop, may explain an error. */
static bool
may_be_vacuumed(const Check *check, const ErrorData *error)
{
	const FuseEntry *wanted = check->entry;
	Snapshot snapshot;

	if (!RecoveryInProgress())
		return false;
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	fuse_manifest_audit(FUSE_MANIFEST_SEGMENTS, check->storage, snapshot, look_for_entry, &wanted);
	UnregisterSnapshot(snapshot);
	if (wanted != NULL)
		return true;

	/* An object goes without waiting for us to replay the end of its segment. */
	if (error->sqlerrcode != ERRCODE_UNDEFINED_FILE ||
		check->block->address.store != FUSE_STORE_OBJECT)
		return false;
	ereport(WARNING, (errcode(ERRCODE_UNDEFINED_FILE), errmsg_internal("%s", error->message),
					  errdetail("The primary may have vacuumed it."),
					  errhint("Check the table on the primary.")));
	return true;
}

/* Checks a block of the present segment, unless it is history that has been checked. */
static void
visit_block(Check *check, const FuseBlock *block)
{
	bool seen = false;
	ErrorData *error;

	if (block->format == FUSE_BLOCK_PARQUET)
		hash_search(check->seen, &(BlockKey){block->address.storage, block->address.id}, HASH_ENTER,
					&seen);
	if (seen && check->in_history)
		return;

	check->block = block;
	error = attempt(check, check_block);
	if (!check->in_history && error == NULL)
		fuse_position_check_add(check->position_check, check->positions, block->row_count, false);
	if (error == NULL)
		return;

	check->complete &= check->in_history;
	if (!may_be_vacuumed(check, error))
		report_error(check, error,
					 (FuseProblem){fuse_block_location(check->storage, block), NULL,
								   check->in_history, block->first_position, block->last_position});
}

/* Checks a segment and its blocks, if it belongs to this pass.  One in doubt counts as live. */
static bool
visit_segment(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	Check *check = arg;
	MemoryContext caller;

	if (check->in_history != (fuse_entry_is_sound(row) && entry->retired != 0))
		return true;

	caller = MemoryContextSwitchTo(check->entry_context);
	check->segment = NULL;
	if (!check_entry(check, entry, row, check_segment))
		check->complete &= check->in_history;

	MemoryContextSwitchTo(check->block_context);
	for (int i = 0; check->segment != NULL && i < entry->block_count; i++)
	{
		visit_block(check, &check->segment->blocks[i]);
		MemoryContextReset(check->block_context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(check->entry_context);
	return true;
}

/* Checks a deletion.  Our own may be of rows that an outer subtransaction still has in its buffer. */
static bool
visit_deletion(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	Check *check = arg;
	MemoryContext caller = MemoryContextSwitchTo(check->entry_context);

	check->npositions = 0;
	if (check_entry(check, entry, row, check_deletion) && entry->retired == 0 &&
		entry->added != fuse_current_xid())
		fuse_position_check_add(check->position_check, check->positions, check->npositions, true);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(check->entry_context);
	return true;
}

static bool
pass_over(const FuseEntry *entry, FuseEntryRow *row, void *arg)
{
	return true;
}

static void
check_journal(void *arg)
{
	Check *check = arg;

	fuse_manifest_items(FUSE_MANIFEST_SEGMENTS, check->storage, check->snapshot, false, pass_over,
						NULL);
}

static void
check_packs(void *arg)
{
	Check *check = arg;

	fuse_packs_verify(check->storage, check->snapshot);
}

/* Checks the entries in the journal or in the packs, if those can be read. */
static void
check_items(Check *check, bool retired)
{
	ErrorData *error = attempt(check, retired ? check_packs : check_journal);

	if (error != NULL)
	{
		report_error(check, error, (FuseProblem){retired ? "packs" : "journal", NULL, retired});
		check->complete &= retired;
		return;
	}
	fuse_manifest_items(FUSE_MANIFEST_SEGMENTS, check->storage, check->snapshot, retired,
						visit_segment, check);
	fuse_manifest_items(FUSE_MANIFEST_DELETIONS, check->storage, check->snapshot, retired,
						visit_deletion, check);
}

/* Checks every entry and block, and then how the live ones fit together. */
static void
check_manifests(Check *check)
{
	HASHCTL control = {
		.keysize = sizeof(BlockKey), .entrysize = sizeof(BlockKey), .hcxt = CurrentMemoryContext};

	check->seen =
		hash_create("fuse checked blocks", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	check->entry_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse checked entry", ALLOCSET_DEFAULT_SIZES);
	check->block_context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse checked block", ALLOCSET_DEFAULT_SIZES);
	check->position_check = fuse_position_check_begin();

	fuse_manifest_audit(FUSE_MANIFEST_SEGMENTS, check->storage, check->snapshot, visit_segment,
						check);
	fuse_manifest_audit(FUSE_MANIFEST_DELETIONS, check->storage, check->snapshot, visit_deletion,
						check);
	fuse_item_sets_clear();
	check_items(check, false);
	fuse_position_check_end(check->position_check, check->floor, check->complete, report_positions,
							check);

	check->in_history = true;
	fuse_manifest_audit(FUSE_MANIFEST_SEGMENTS, check->storage, check->snapshot, visit_segment,
						check);
	check_items(check, true);
}

/* This takes a new snapshot, since the transaction's may be older than its own compaction. */
void
fuse_check_table(Relation rel, FuseProblemVisitor visit, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "fuse check", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Check check = {
		rel, RegisterSnapshot(GetLatestSnapshot()), visit, arg, .floor = 1, .complete = true};
	ErrorData *error;

	if ((error = attempt(&check, check_metapage)) != NULL)
		report_error(&check, error, (FuseProblem){"metapage"});
	else if (check.storage != 0 && (error = attempt(&check, check_directory)) != NULL)
		report_error(&check, error, (FuseProblem){"directory"});
	if (check.storage != 0)
		check_manifests(&check);

	UnregisterSnapshot(check.snapshot);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
