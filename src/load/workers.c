/*
 * workers.c
 *		Parallel workers make blocks, and the leader makes them its transaction's.
 *
 * A worker's locks end with it, and it can't write to the manifests.  So the leader first locks and prepares
 * every partition.  A worker's blocks come to it as a segment's payload, which it imports once all are done.
 * If any process fails, nothing names the blocks, and vacuum frees them as it does any aborted write.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"

#include "compat.h"
#include "load/target.h"
#include "table/manifest/segment.h"
#include "table/table.h"

/* What precedes a table's payload and labels. */
typedef struct PartHeader
{
	Oid relid;
	int payload_bytes;
	int label_bytes;
	FuseEntry entry;
} PartHeader;

/* Opens all targets, and returns whether each can be written in parallel. */
static bool
open_all(FuseLoad *load)
{
	MemoryContext caller = MemoryContextSwitchTo(load->parent->state->es_query_cxt);
	bool allowed = fuse_open_partitions(load->root);
	ListCell *cell;

	foreach(cell, load->targets)
	{
		const FuseTarget *target = lfirst(cell);

		allowed &= target->is_suitable && target->is_parallel_safe;
	}
	MemoryContextSwitchTo(caller);
	return allowed;
}

bool
fuse_load_allows_workers(Relation rel)
{
	FuseLoad *load = fuse_load_create(rel, NULL);
	bool allowed = open_all(load);

	fuse_load_free(load);
	if (allowed)
		(void) GetCurrentTransactionId();
	return allowed;
}

FuseLoadTicket *
fuse_load_share(FuseLoad *load, int processes)
{
	FuseLoadTicket *ticket;
	Size size;
	ListCell *cell;

	if (!open_all(load))
		return NULL;
	load->limit /= processes;
	size = offsetof(FuseLoadTicket, leaves) + list_length(load->targets) * sizeof(Oid);
	ticket = palloc0(size);
	ticket->size = size;
	ticket->limit = load->limit;
	ticket->relid = RelationGetRelid(load->root->rel);
	foreach(cell, load->targets)
	{
		const FuseTarget *target = lfirst(cell);

		if (target->router != NULL)
			continue;
		fuse_loader_prepare(target->rel);
		ticket->leaves[ticket->nleaves++] = RelationGetRelid(target->rel);
	}
	qsort(ticket->leaves, ticket->nleaves, sizeof(Oid), oid_cmp);
	return ticket;
}

FuseLoad *
fuse_load_join(const FuseLoadTicket *ticket)
{
	Relation rel = table_open(ticket->relid, RowExclusiveLock);
	FuseLoad *load = fuse_load_create(rel, ticket);

	table_close(rel, NoLock);
	return load;
}

static void
export_part(const FuseTarget *leaf, StringInfo out)
{
	const FuseLoadPart *part = &leaf->own;
	FuseSegment segment = {.entry.storage = fuse_table_storage(leaf->rel),
						   .blocks = palloc(list_length(part->blocks) * sizeof(FuseBlock))};
	PartHeader header = {RelationGetRelid(leaf->rel), .label_bytes = part->labels.len};
	bytea *payload;
	ListCell *cell;

	foreach(cell, part->blocks)
		segment.blocks[segment.entry.block_count++] = *(FuseBlock *) lfirst(cell);
	fuse_segment_summarize(&segment);
	payload = fuse_segment_encode(&segment);
	header.entry = segment.entry;
	header.payload_bytes = VARSIZE(payload);

	pq_sendbytes(out, (const char *) &header, sizeof(header));
	pq_sendbytes(out, (const char *) payload, header.payload_bytes);
	if (header.label_bytes > 0)
		pq_sendbytes(out, part->labels.data, header.label_bytes);
}

void
fuse_load_export(FuseLoad *load, StringInfo out)
{
	ListCell *cell;

	fuse_load_seal(load);
	foreach(cell, load->targets)
	{
		if (((FuseTarget *) lfirst(cell))->own.blocks != NIL)
			export_part(lfirst(cell), out);
	}
	fuse_load_free(load);
}

static FuseTarget *
find_target(const FuseLoad *load, Oid relid)
{
	ListCell *cell;

	foreach(cell, load->targets)
	{
		if (RelationGetRelid(((FuseTarget *) lfirst(cell))->rel) == relid)
			return lfirst(cell);
	}
	elog(ERROR, "a worker has loaded relation %u, which was not on its ticket", relid);
	pg_unreachable();
}

static void
import_part(FuseLoad *load, StringInfo in)
{
	FuseLoadPart *part = palloc0(sizeof(FuseLoadPart));
	PartHeader header;
	FuseSegment *segment;
	FuseTarget *leaf;
	bytea *payload;

	pq_copymsgbytes(in, (char *) &header, sizeof(header));
	payload = palloc(header.payload_bytes);
	pq_copymsgbytes(in, (char *) payload, header.payload_bytes);
	segment = fuse_segment_decode(&header.entry, payload);
	for (int i = 0; i < segment->entry.block_count; i++)
		part->blocks = lappend(part->blocks, &segment->blocks[i]);
	part->rows = segment->entry.row_count;
	initStringInfo(&part->labels);
	pq_sendbytes(&part->labels, pq_getmsgbytes(in, header.label_bytes), header.label_bytes);

	leaf = find_target(load, header.relid);
	leaf->parts = lappend(leaf->parts, part);
}

void
fuse_load_import(FuseLoad *load, const char *data, Size len)
{
	MemoryContext caller = MemoryContextSwitchTo(load->parent->state->es_query_cxt);
	StringInfoData in = {.data = unconstify(char *, data), .len = (int) len};

	while (in.cursor < in.len)
		import_part(load, &in);
	MemoryContextSwitchTo(caller);
}
