/*
 * bloom.c
 *		Decides which columns of a block get a bloom filter and what it holds, and probes it.
 *
 * Whether a chunk's own filter pays is for parquet/write/filter.c to judge.  We tell it what the values
 * can't: that the table lists the column, or that its name is that of a key.
 *
 * Parquet's own filter hashes a value's bytes, which is no use where equal values differ in them.
 * Such a column gets a named filter instead, which other readers don't see.  The name tells the
 * kind, so a filter is never misread after its column has changed type.
 */
#include "postgres.h"

#include <xxhash.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "parquet/bloom.h"
#include "parquet/buffer.h"
#include "parquet/write/filter.h"
#include "table/block/bloom.h"
#include "table/block/internal.h"
#include "vector/values.h"

/* The rate of false positives of the filter which the cache keeps in place of a dictionary. */
#define DICTIONARY_FPP 0.0001

/* A group with more jsonb members than this goes without a filter, which bounds memory. */
#define MAX_MEMBERS (8 * 1024 * 1024)

#define NAME_SIZE 64

/* These are stored. */
static const char *const kind_names[] = {
	[FUSE_BLOOM_TRIMMED] = "trimmed",
	[FUSE_BLOOM_NUMERIC] = "numeric",
	[FUSE_BLOOM_MEMBERS] = "members",
};

FuseBloomKind
fuse_bloom_kind(Oid type, const ParquetField *field)
{
	const FuseColumnType *entry = fuse_column_type(type);
	FuseRep rep = field != NULL ? parquet_field_rep(field) : entry->rep;

	if (entry->order == FUSE_ORDER_NONE)
		return getBaseType(type) == JSONBOID ? FUSE_BLOOM_MEMBERS : FUSE_BLOOM_NONE;
	if (entry->type == BPCHAROID)
		return FUSE_BLOOM_TRIMMED;
	if (entry->type == NUMERICOID)
		return rep == FUSE_REP_BYTES ? FUSE_BLOOM_NUMERIC : FUSE_BLOOM_STORED;
	return rep == entry->rep && rep != FUSE_REP_BOOL ? FUSE_BLOOM_STORED : FUSE_BLOOM_NONE;
}

Bitmapset *
fuse_bloom_columns(Relation rel)
{
	List *names = NIL;
	bool listed = fuse_option_bloom_names(RelationGetRelid(rel), &names);
	Bitmapset *columns = NULL;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute attr = TupleDescAttr(RelationGetDescr(rel), i);

		if (!attr->attisdropped && fuse_bloom_kind(attr->atttypid, NULL) != FUSE_BLOOM_NONE &&
			(!listed || list_member(names, makeString(NameStr(attr->attname)))))
			columns = bms_add_member(columns, i + 1);
	}
	return columns;
}

uint64
fuse_bloom_hash_trimmed(FuseBytes string)
{
	string = fuse_bytes_unpadded(string);
	return XXH64(string.data, string.len, 0);
}

/* Core's hash can't change, since hash partitions rely on it.  It leaves the sign out. */
uint64
fuse_bloom_hash_numeric(Datum numeric)
{
	uint64 hash =
		DatumGetUInt64(DirectFunctionCall2(hash_numeric_extended, numeric, UInt64GetDatum(0)));

	return XXH64(&hash, sizeof(hash), 0);
}

uint64
fuse_bloom_hash_member(FuseBytes key, FuseBytes value)
{
	return XXH64(value.data, value.len, XXH64(key.data, key.len, 0));
}

/* The text that ->> gives for a value; false for null, an array or an object. */
static bool
scalar_text(const JsonbValue *value, FuseBytes *text)
{
	const char *string;

	if (value->type == jbvString)
	{
		*text = (FuseBytes){value->val.string.val, value->val.string.len};
		return true;
	}
	if (value->type == jbvBool)
		string = value->val.boolean ? "true" : "false";
	else if (value->type == jbvNumeric)
		string =
			DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
	else
		return false;
	*text = (FuseBytes){string, strlen(string)};
	return true;
}

static void
put_hash(ParquetBuffer *hashes, uint64 hash)
{
	parquet_put(hashes, &hash, sizeof(hash));
}

/* Appends the hashes of an object's top-level scalars. */
static void
put_members(ParquetBuffer *hashes, Jsonb *jsonb)
{
	JsonbIterator *iterator = JsonbIteratorInit(&jsonb->root);
	JsonbIteratorToken token;
	JsonbValue value;
	FuseBytes key = {0};
	FuseBytes text;

	if (!JB_ROOT_IS_OBJECT(jsonb))
		return;
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			(void) scalar_text(&value, &key);
		else if (token == WJB_VALUE && scalar_text(&value, &text))
			put_hash(hashes, fuse_bloom_hash_member(key, text));
	}
}

/* Collects the hashes of a named filter; false if they are too many. */
static bool
hash_vector(FuseBloomKind kind, Form_pg_attribute attr, const FuseVector *vector,
			ParquetBuffer *hashes)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "fuse bloom value", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);

	for (int i = 0; i < vector->count && hashes->len <= MAX_MEMBERS * sizeof(uint64); i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (fuse_row_is_null(vector, i))
			continue;
		if (kind == FUSE_BLOOM_TRIMMED)
			put_hash(hashes, fuse_bloom_hash_trimmed(((const FuseBytes *) vector->values)[i]));
		else if (kind == FUSE_BLOOM_NUMERIC)
			put_hash(hashes, fuse_bloom_hash_numeric(fuse_column_datum(attr, vector, i)));
		else
			put_members(hashes, DatumGetJsonbP(fuse_column_datum(attr, vector, i)));
		MemoryContextReset(work);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return hashes->len <= MAX_MEMBERS * sizeof(uint64);
}

/* Whether a name ends as in user_id, "UserID" or order_no. */
static bool
names_key(const char *name)
{
	static const char *const endings[] = {"id", "key", "code", "number", "_no", "_sk"};
	Size len = strlen(name);

	for (int i = 0; i < lengthof(endings); i++)
		if (len >= strlen(endings[i]) &&
			pg_strcasecmp(name + len - strlen(endings[i]), endings[i]) == 0)
			return true;
	return false;
}

/* What is known of searches in a column that may have filters.  It matters only to a large chunk. */
static ParquetSearch
expected_search(Form_pg_attribute attr, int rows)
{
	List *names;

	if (rows < PARQUET_LARGE_CHUNK || names_key(NameStr(attr->attname)) ||
		fuse_option_bloom_names(attr->attrelid, &names))
		return PARQUET_SEARCHED;
	return PARQUET_PERHAPS_SEARCHED;
}

static void
filter_name(char *name, FuseBloomKind kind, int field_id, int group)
{
	snprintf(name, NAME_SIZE, "fuse.bloom.%s.%d.%d", kind_names[kind], field_id, group);
}

void
fuse_bloom_write_chunk(ParquetWriter *writer, Form_pg_attribute attr, const ParquetField *field,
					   int group, const FuseVector *vector, ParquetStats *stats)
{
	FuseBloomKind kind = fuse_bloom_kind(attr->atttypid, field);
	bool stored = kind == FUSE_BLOOM_STORED;
	double fpp = parquet_filter_rate(vector->count);
	FuseVector distinct;
	ParquetBuffer hashes;
	char name[NAME_SIZE];

	parquet_writer_add_chunk(writer, vector,
							 stored ? expected_search(attr, vector->count) : PARQUET_NEVER_SEARCHED,
							 stats);
	if (stored || kind == FUSE_BLOOM_NONE)
		return;

	parquet_buffer_init(&hashes);
	distinct = parquet_writer_distinct(writer, vector);
	if (!hash_vector(kind, attr, &distinct, &hashes))
		return;
	filter_name(name, kind, field->field_id, group);
	parquet_writer_add_bloom(
		writer, name,
		parquet_bloom_build((const uint64 *) hashes.data, hashes.len / sizeof(uint64), fpp));
}

/* Makes a filter of a chunk's dictionary for the cache, where it takes far less room. */
static const void *
load_dictionary_filter(const FuseCacheKey *key, void *arg)
{
	ParquetColumn column = *(const ParquetColumn *) arg;
	FuseBytes *bitset = palloc(sizeof(FuseBytes));
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "fuse dictionary", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	const FuseVector *entries;
	uint64 *hashes;

	column.convert = NULL;
	entries = &parquet_read_dictionary(&column, key->group)->vector;
	hashes = palloc(entries->count * sizeof(uint64));
	parquet_bloom_hash_all(entries->rep, entries->values, entries->count, hashes);

	MemoryContextSwitchTo(caller);
	*bitset = parquet_bloom_build(hashes, entries->count, DICTIONARY_FPP);
	MemoryContextDelete(work);
	return bitset;
}

/* Asks a chunk's dictionary, which lists all of its values. */
static bool
probe_dictionary(FuseBlockReader *reader, ParquetColumn *column, int group, const uint64 *hashes,
				 int count)
{
	FuseCacheKey key = fuse_block_part_key(reader, FUSE_CACHE_BLOOM, column->column, group);
	const FuseBytes *bitset = fuse_cache_get(&key, load_dictionary_filter, column);

	for (int i = 0; i < count; i++)
		if (parquet_bloom_test(*bitset, hashes[i]))
			return true;
	return false;
}

/* Where a chunk's filter of this kind is. */
static ParquetExtent
find_filter(const ParquetColumn *column, int group, FuseBloomKind kind)
{
	char name[NAME_SIZE];

	if (kind == FUSE_BLOOM_STORED)
		return column->footer->groups[group].chunks[column->column].bloom;
	filter_name(name, kind, column->footer->fields[column->column].field_id, group);
	return parquet_find_bloom(column->source, column->footer, name);
}

bool
fuse_bloom_probe(FuseBlockReader *reader, AttrNumber attnum, int group, FuseBloomKind kind,
				 const uint64 *hashes, int count)
{
	ParquetColumn *column = &fuse_block_column(reader, attnum)->parquet;
	const ParquetChunk *chunk = &column->footer->groups[group].chunks[column->column];

	if (!parquet_bloom_probe(column->source, find_filter(column, group, kind), hashes, count))
		return false;
	return kind != FUSE_BLOOM_STORED || !chunk->has_dictionary ||
		   probe_dictionary(reader, column, group, hashes, count);
}

/* Whether a bitset has all of a vector's stored values. */
static bool
has_values(FuseBytes bitset, FuseBloomKind kind, const BlockColumn *column,
		   const FuseVector *vector)
{
	ParquetBuffer hashes;
	bool all = true;

	/* The values of a suspect block have been read anew, and so are checked anew. */
	if (vector->codes != NULL || (kind != FUSE_BLOOM_STORED && column->check != NULL &&
								  !fuse_vector_is_valid(column->check, vector, NULL)))
		return false;

	parquet_buffer_init(&hashes);
	if (kind != FUSE_BLOOM_STORED)
		(void) hash_vector(kind, column->attr, vector, &hashes);
	for (int i = 0; kind == FUSE_BLOOM_STORED && i < vector->count; i++)
		if (!fuse_row_is_null(vector, i))
			put_hash(&hashes, parquet_bloom_hash(vector->rep, vector->values, i));

	for (Size at = 0; all && at < hashes.len; at += sizeof(uint64))
		all = parquet_bloom_test(bitset, parquet_load64(hashes.data + at));
	if (hashes.data != NULL)
		pfree(hashes.data);
	return all;
}

/* Whether a bitset has all of a chunk's values. */
static bool
has_chunk(FuseBytes bitset, FuseBloomKind kind, const BlockColumn *column, int group)
{
	ParquetColumn stored = column->parquet;
	const ParquetGroup *rows = &stored.footer->groups[group];
	ParquetCursor *cursor;

	stored.convert = NULL;
	if (rows->chunks[stored.column].has_dictionary)
		return has_values(bitset, kind, column, &parquet_read_dictionary(&stored, group)->vector);

	cursor = parquet_cursor_create(&stored);
	for (int32 row = 0; row < rows->row_count; row += FUSE_BATCH_ROWS)
	{
		FuseVector vector;

		parquet_cursor_read(cursor, group, row, Min(rows->row_count - row, FUSE_BATCH_ROWS), NULL,
							&vector);
		if (!has_values(bitset, kind, column, &vector))
			return false;
	}
	return true;
}

bool
fuse_bloom_covers(FuseBlockReader *reader, AttrNumber attnum, int group)
{
	const BlockColumn *column = fuse_block_column(reader, attnum);
	FuseBloomKind kind = fuse_bloom_kind(column->attr->atttypid, column->field);
	MemoryContext work;
	MemoryContext caller;
	FuseBytes bitset;
	bool covers;

	if (kind == FUSE_BLOOM_NONE)
		return true;
	work = AllocSetContextCreate(CurrentMemoryContext, "fuse bloom check", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(work);
	bitset = parquet_read_bloom(&reader->source, find_filter(&column->parquet, group, kind));
	covers = bitset.len == 0 || has_chunk(bitset, kind, column, group);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return covers;
}
