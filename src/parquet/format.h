/*
 * format.h
 *		Parquet's Thrift structures, as the files of this folder hand them to each other.
 */
#ifndef FUSE_PARQUET_FORMAT_H
#define FUSE_PARQUET_FORMAT_H

#include "parquet/encoding.h"
#include "parquet/metadata.h"
#include "parquet/thrift.h"

/* Opens and closes a file. */
#define PARQUET_MAGIC "PAR1"
#define PARQUET_MAGIC_LEN 4

/* ---- schema.c ---- */

/* Writes the fields as a list of SchemaElement, with its root. */
extern void parquet_put_schema(ThriftWriter *writer, int id, const ParquetField *fields, int count);

/* Reads such a list into CurrentMemoryContext. */
extern ParquetField *parquet_get_schema(const ThriftStruct *parent, int id, int *count);

/* Consumes the list's root, which has "elements" in all, and returns how many columns follow. */
extern int parquet_take_schema_root(ParquetInput *in, int elements);

/*
 * Consumes a top-level column as any writer may describe it, with all that is nested in it, and
 * returns the number of its chunks.  Of a nested column only the name is set.
 */
extern int parquet_take_column(ParquetInput *in, ParquetField *field, bool *nested);

/* ---- metadata.c ---- */

/* Appends the FileMetaData, its length and the closing magic. */
extern void parquet_put_footer(ParquetBuffer *out, const ParquetFooter *footer);

/* Reads part of a file into the buffer, in place of what it held. */
extern ParquetInput parquet_read_extent(const ParquetSource *source, ParquetExtent extent,
										ParquetBuffer *buffer);

/* ---- checksum.c ---- */

#define PARQUET_CHECKSUMS_KEY "fuse.checksums"

/* Has the source raise its error unless bytes match a checksum.  "part" is a noun phrase. */
extern void parquet_verify(const ParquetSource *source, ParquetInput bytes, uint32 checksum,
						   const char *part);

/* The value of that key, palloc'd, and the reverse: sets the checksums of the footer's chunks. */
extern char *parquet_spell_checksums(const ParquetFooter *footer);
extern void parquet_get_checksums(ParquetFooter *footer);

/* ---- index.c ---- */

/* Appends an OffsetIndex, whose extent it returns, and what follows that. */
extern ParquetExtent parquet_put_offset_index(ParquetBuffer *out, const ParquetPageLocation *pages,
											  int count, int dictionary_size);

/* Appends a ColumnIndex, unless some page with values lacks a bound. */
extern void parquet_put_column_index(ParquetBuffer *out, const ParquetField *field,
									 const ParquetStats *pages, int count);

/* ---- bloom.c ---- */

/* Appends a BloomFilterHeader and its bitset, whose extent it returns, and their checksums. */
extern ParquetExtent parquet_put_bloom(ParquetBuffer *out, FuseBytes bitset);

/* ---- page.c ---- */

/* The values are those of PageType in parquet.thrift. */
typedef enum ParquetPageType
{
	PARQUET_DATA_PAGE_V1 = 0,
	PARQUET_DICTIONARY_PAGE = 2,
	PARQUET_DATA_PAGE_V2 = 3
} ParquetPageType;

/*
 * A page's body is its levels, which are never compressed, and then its values.  In version 1 the
 * levels are compressed with the values, and the header gives neither their length nor the NULLs.
 */
typedef struct ParquetPageHeader
{
	ParquetPageType type;
	ParquetEncoding encoding;
	int32 count; /* rows, or a dictionary's entries */
	int32 null_count;
	int32 levels_len;
	int32 repetitions_len; /* the first of those bytes, which say nothing of a flat column */
	ParquetEncoding levels_encoding; /* in version 1 */
	int32 stored_len;				 /* of the body */
	int32 uncompressed_len;
	bool compressed; /* by the chunk's codec; a dictionary always is */
	bool has_crc;
	uint32 crc; /* of the stored body */
} ParquetPageHeader;

extern void parquet_put_page_header(ParquetBuffer *out, const ParquetPageHeader *header);
extern void parquet_take_page_header(ParquetInput *in, ParquetPageHeader *header);

#endif /* FUSE_PARQUET_FORMAT_H */
