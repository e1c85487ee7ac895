/*
 * manifest.c
 *		The fuzzer of manifests and of the other small formats.  An input's first byte says which.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "catalog/indexing.h"
#include "common/cryptohash.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "fuzz.h"
#include "store/metapage.h"
#include "store/object/http.h"
#include "store/object/ledger.h"
#include "table/block/inherited.h"
#include "table/block/stats.h"
#include "table/clone/image.h"
#include "table/clone/loans.h"
#include "table/cluster/order.h"
#include "table/query_id.h"
#include "table/write/commit.h"

/* Where a snapshot manifest has its id: after the magic, the version and a length. */
#define IMAGE_ID_OFFSET 10
#define IMAGE_ID_LEN 32

extern Datum fuse_point_in(PG_FUNCTION_ARGS);
extern Datum fuse_point_out(PG_FUNCTION_ARGS);

/* The rest of an input as a bytea of just its size. */
static bytea *
take_payload(StringInfo input)
{
	int len = input->len - input->cursor;

	return (bytea *) cstring_to_text_with_len(pq_getmsgbytes(input, len), len);
}

/* The columns of an entry that its payload depends on. */
static FuseEntry
take_entry(StringInfo input)
{
	FuseEntry entry = {0};

	entry.first_position = pq_getmsgint64(input);
	entry.last_position = pq_getmsgint64(input);
	entry.block_count = (int32) pq_getmsgint(input, sizeof(int32));
	return entry;
}

REPLACE(pg_cryptohash_final);

/* The signature of a key range is a checksum too. */
int
fuzz_pg_cryptohash_final(pg_cryptohash_ctx *context, uint8 *hash, size_t len)
{
	memset(hash, 0, len);
	return 0;
}

/* Reads and compares the ends of a block's key range. */
static void
use_key_range(const FuseBlock *block)
{
	FuseOwnerGuard guard = fuse_cluster_enter(fuzz_table);
	FuseClusterKey *key = fuse_cluster_key_require(fuzz_table);
	FuseKeyValue min;
	FuseKeyValue max;

	if (fuse_cluster_key_range(key, block, &min, &max))
		fuse_cluster_key_compare(key, min, max);
	fuse_owner_leave(guard);
}

/* Decodes a segment and uses what it describes.  Only adopting checks tuples before they are read. */
static void
use_segment(const FuseEntry *entry, const bytea *payload, bool adopted)
{
	FuseSegment *segment = fuse_segment_decode(entry, payload);

	fuzz_read_stats(segment->stats);
	fuse_segment_command(segment, entry->last_position);
	for (FuseBlock *block = segment->blocks; block < segment->blocks + entry->block_count; block++)
	{
		if (block->format == FUSE_BLOCK_PARQUET)
			fuzz_read_stats(block->stats);
		else if (adopted)
			fuzz_read_block(block, (FuseBytes){0});
		if (block->key_range.len > 0)
			use_key_range(block);
	}
	fuzz_read_stats(fuse_stats_merge(fuzz_table, segment->blocks, entry->block_count));
	fuse_segment_summarize(segment);
	fuse_segment_encode(segment);
}

/* A segment's entry and payload. */
static void
read_segment(void *input)
{
	FuseEntry entry = take_entry(input);

	use_segment(&entry, take_payload(input), false);
}

/* Decodes a deletion in both ways, which must agree. */
static void
use_deletion(const FuseEntry *entry, const bytea *payload)
{
	FuseRangeBitmap marked = {0};
	FuseRangeBitmap listed = {0};
	FuseDeletion deletion;

	fuse_deletion_mark(entry, payload, InvalidCommandId, &marked);
	fuse_deletion_decode(entry, payload, &deletion);
	for (const FuseMark *mark = deletion.marks; mark < deletion.marks + deletion.count; mark++)
	{
		FUZZ_REQUIRE(mark == deletion.marks || mark->offset > mark[-1].offset);
		FUZZ_REQUIRE(mark->successor >= FUSE_MOVED_PARTITIONS);
		if (mark->cid != InvalidCommandId)
			fuse_range_set(&listed, mark->offset);
	}
	FUZZ_REQUIRE(memcmp(&marked, &listed, sizeof(marked)) == 0);
}

/* A deletion's entry and payload. */
static void
read_deletion(void *input)
{
	FuseEntry entry = take_entry(input);

	use_deletion(&entry, take_payload(input));
}

/* A stored point, which must come back the same. */
static void
read_point(void *input)
{
	FusePoint *point = fuse_point_deserialize(take_payload(input));
	FusePoint *again = fuse_point_deserialize(fuse_point_serialize(point));

	FUZZ_REQUIRE(fuse_point_xmin(point) == fuse_point_xmin(again));
	for (int i = 0; i < point->nunseen; i++)
		FUZZ_REQUIRE(!fuse_point_sees(again, point->unseen[i], 0));
}

/* Adopting an image runs as it does for CREATE TABLE, but its writes are replaced by these. */
REPLACE(fuse_manifest_add);
REPLACE(fuse_metapage_take_positions);
REPLACE(fuse_transaction_note);
REPLACE(fuse_loan_begin);
REPLACE(CatalogTupleUpdate);
REPLACE(fuse_uri_intern);

/* Reads a new entry back. */
void
fuzz_fuse_manifest_add(FuseManifest manifest, FuseEntry *entry, const bytea *payload,
					   bool names_blocks)
{
	if (!fuzz_running)
		real_fuse_manifest_add(manifest, entry, payload, names_blocks);
	else if (manifest == FUSE_MANIFEST_SEGMENTS)
		use_segment(entry, payload, true);
	else
		use_deletion(entry, payload);
}

/* The table stays new. */
int64
fuzz_fuse_metapage_take_positions(Relation rel, int64 count)
{
	return fuzz_running ? 1 : real_fuse_metapage_take_positions(rel, count);
}

/* There will be no commit. */
void
fuzz_fuse_transaction_note(Relation rel, FuseOperation operation)
{
	if (!fuzz_running)
		real_fuse_transaction_note(rel, operation);
}

/* No object is opened. */
void
fuzz_fuse_loan_begin(Relation rel, const FuseLoan *loan)
{
	FUZZ_REQUIRE(fuse_store_location(&loan->held) != NULL);
}

/* A missing value is not stored. */
void
fuzz_CatalogTupleUpdate(Relation catalog, ItemPointer tid, HeapTuple tuple)
{
	if (!fuzz_running)
		real_CatalogTupleUpdate(catalog, tid, tuple);
}

/* A backend keeps every URI that it has seen, and here those are millions. */
const char *
fuzz_fuse_uri_intern(const char *uri, size_t len)
{
	return fuzz_running ? pnstrdup(uri, len) : real_fuse_uri_intern(uri, len);
}

/* A snapshot manifest, at the location that its id calls for. */
static void
read_image(void *input)
{
	bytea *payload = take_payload(input);
	FuseBytes file = {VARDATA(payload), VARSIZE(payload) - VARHDRSZ};
	char *id = file.len > IMAGE_ID_OFFSET + IMAGE_ID_LEN
				   ? pnstrdup(file.data + IMAGE_ID_OFFSET, IMAGE_ID_LEN)
				   : "";

	fuse_image_adopt(fuzz_table, fuse_image_decode(file, psprintf("_ss/%s", id)));
}

/* A ledger entry, as a file of the throwaway cluster. */
static void
read_ledger(void *input)
{
	bytea *contents = take_payload(input);
	int len = VARSIZE(contents) - VARHDRSZ;
	int fd =
		open(psprintf("fuse_objects/%016llx-%016x-0", (unsigned long long) fuse_writer_id(), 1),
			 O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
	FuseLedgerEntry *entry;

	FUZZ_REQUIRE(write(fd, VARDATA(contents), len) == len && ftruncate(fd, len) == 0);
	close(fd);
	entry = linitial(fuse_ledger_list(1));
	fuse_place_normalize(entry->directory);
}

static StringInfo listing = NULL;

REPLACE(fuse_http_run);

/* No request is sent.  The first gets the input for an answer, and the next a last page. */
FuseRequest *
fuzz_fuse_http_run(const FuseEndpoint *endpoint, FuseRequest *request, int count)
{
	char *reply = listing != NULL ? text_to_cstring((text *) take_payload(listing))
								  : "<IsTruncated>false</IsTruncated>";

	request->reply = (StringInfoData){reply, strlen(reply)};
	request->status = 200;
	request->code = "";
	listing = NULL;
	return NULL;
}

/* S3's answer to a listing. */
static void
read_listing(void *input)
{
	listing = input;
	fuse_object_list(fuse_place_open("s3://bucket/p/", GetUserId()), "");
}

/* The rest of an input as a user could type it. */
static char *
take_text(StringInfo input)
{
	char *string = text_to_cstring((text *) take_payload(input));

	pg_verifymbstr(string, strlen(string), false);
	return string;
}

/* A fuse.point, with the snapshot ids that it may hold.  What it prints must read back the same. */
static void
read_spec(void *input)
{
	Datum text = CStringGetDatum(take_text(input));
	Datum again;

	text = DirectFunctionCall1(fuse_point_out, DirectFunctionCall1(fuse_point_in, text));
	again = DirectFunctionCall1(fuse_point_out, DirectFunctionCall1(fuse_point_in, text));
	FUZZ_REQUIRE(strcmp(DatumGetCString(text), DatumGetCString(again)) == 0);
}

/* A statement's id. */
static void
read_query_id(void *input)
{
	TimestampTz time;
	TransactionId writer;

	fuse_query_id_parse((const pg_uuid_t *) pq_getmsgbytes(input, UUID_LEN), &time, &writer);
}

/* A storage_uri. */
static void
read_uri(void *input)
{
	char *uri = fuse_place_normalize(take_text(input));

	FUZZ_REQUIRE(strcmp(uri, fuse_place_normalize(uri)) == 0);
}

/* Reads an input as the format that it names.  manifest.sql has the same letters. */
void
fuzz_manifest(FuseBytes input)
{
	static void (*const readers[PG_UINT8_MAX + 1])(void *input) = {
		['s'] = read_segment, ['d'] = read_deletion, ['p'] = read_point,
		['i'] = read_image,	  ['l'] = read_ledger,	 ['x'] = read_listing,
		['m'] = read_spec,	  ['q'] = read_query_id, ['u'] = read_uri};
	StringInfoData rest = {unconstify(char *, input.data), input.len, .cursor = 1};

	if (input.len > 0 && readers[(uint8) input.data[0]] != NULL)
		fuzz_try(readers[(uint8) input.data[0]], &rest);
}
