/*
 * footer.h
 *		The layout of the footer, for the readers of our files and of foreign ones.
 */
#ifndef FUSE_PARQUET_FOOTER_H
#define FUSE_PARQUET_FOOTER_H

#include "parquet/metadata.h"

/* The field ids of FileMetaData, of KeyValue and of ColumnOrder. */
enum
{
	FILE_VERSION = 1,
	FILE_SCHEMA = 2,
	FILE_ROW_COUNT = 3,
	FILE_GROUPS = 4,
	FILE_KEY_VALUES = 5,
	FILE_CREATED_BY = 6,
	FILE_COLUMN_ORDERS = 7,
	FILE_ENCRYPTION = 8,
	PAIR_KEY = 1,
	PAIR_VALUE = 2,
	ORDER_TYPE_DEFINED = 1
};

/* Those of RowGroup. */
enum
{
	GROUP_CHUNKS = 1,
	GROUP_UNCOMPRESSED_LEN = 2,
	GROUP_ROW_COUNT = 3,
	GROUP_OFFSET = 5,
	GROUP_STORED_LEN = 6
};

/* Those of ColumnChunk.  The length of an index is the field after its offset. */
enum
{
	CHUNK_FILE_PATH = 1,
	CHUNK_FILE_OFFSET = 2,
	CHUNK_COLUMN = 3,
	CHUNK_OFFSET_INDEX = 4,
	CHUNK_COLUMN_INDEX = 6
};

/* Those of ColumnMetaData.  Likewise for the bloom filter. */
enum
{
	COLUMN_TYPE = 1,
	COLUMN_ENCODINGS = 2,
	COLUMN_PATH = 3,
	COLUMN_CODEC = 4,
	COLUMN_VALUE_COUNT = 5,
	COLUMN_UNCOMPRESSED_LEN = 6,
	COLUMN_STORED_LEN = 7,
	COLUMN_DATA_OFFSET = 9,
	COLUMN_DICTIONARY_OFFSET = 11,
	COLUMN_STATISTICS = 12,
	COLUMN_BLOOM = 14
};

/* Finds the FileMetaData from the file's last bytes. */
extern ParquetExtent parquet_locate_footer(const ParquetSource *source);

#endif /* FUSE_PARQUET_FOOTER_H */
