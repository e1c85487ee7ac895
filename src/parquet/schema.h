/*
 * schema.h
 *		The columns of a Parquet file, and the bounds of their values.
 */
#ifndef FUSE_PARQUET_SCHEMA_H
#define FUSE_PARQUET_SCHEMA_H

#include "vector/vector.h"

/* The values are those of Type in parquet.thrift. */
typedef enum ParquetType
{
	PARQUET_BOOLEAN = 0,
	PARQUET_INT32 = 1,
	PARQUET_INT64 = 2,
	PARQUET_INT96 = 3, /* only in foreign files */
	PARQUET_FLOAT = 4,
	PARQUET_DOUBLE = 5,
	PARQUET_BYTE_ARRAY = 6,
	PARQUET_FIXED_LEN_BYTE_ARRAY = 7
} ParquetType;

/*
 * The values are the field ids of LogicalType in parquet.thrift.  The comments say what we write;
 * a foreign file may have any physical type that the format allows.
 */
typedef enum ParquetLogical
{
	PARQUET_LOGICAL_NONE = 0,
	PARQUET_LOGICAL_STRING = 1,	   /* BYTE_ARRAY of valid UTF-8 */
	PARQUET_LOGICAL_ENUM = 4,	   /* likewise */
	PARQUET_LOGICAL_DECIMAL = 5,   /* INT64, or FIXED_LEN_BYTE_ARRAY of 16 */
	PARQUET_LOGICAL_DATE = 6,	   /* INT32 */
	PARQUET_LOGICAL_TIME = 7,	   /* INT64 of microseconds */
	PARQUET_LOGICAL_TIMESTAMP = 8, /* INT64 of microseconds */
	PARQUET_LOGICAL_INTEGER = 10,  /* INT32 or INT64, signed */
	PARQUET_LOGICAL_JSON = 12,	   /* BYTE_ARRAY of valid UTF-8 */
	PARQUET_LOGICAL_UUID = 14,	   /* FIXED_LEN_BYTE_ARRAY of 16 */

	/* Only in foreign files. */
	PARQUET_LOGICAL_INTERVAL = 9, /* 12 bytes: months, days and milliseconds, each a uint32 */
	PARQUET_LOGICAL_NULL = 11,
	PARQUET_LOGICAL_BSON = 13,
	PARQUET_LOGICAL_FLOAT16 = 15,
	PARQUET_LOGICAL_OTHER = 16 /* this id or any other that we don't know */
} ParquetLogical;

typedef enum ParquetTimeUnit
{
	PARQUET_MICROS = 0, /* the only one that we write */
	PARQUET_MILLIS,
	PARQUET_NANOS
} ParquetTimeUnit;

/* A flat column.  Members that don't apply are zero. */
typedef struct ParquetField
{
	const char *name; /* valid UTF-8 */
	int32 field_id;
	ParquetType type;
	int32 type_length; /* FIXED_LEN_BYTE_ARRAY */
	bool required;	   /* holds no NULL */
	ParquetLogical logical;
	int32 precision;	  /* DECIMAL */
	int32 scale;		  /* DECIMAL */
	int32 bit_width;	  /* INTEGER */
	bool adjusted_to_utc; /* TIME, TIMESTAMP */
	bool is_unsigned;	  /* INTEGER; only in foreign files */
	ParquetTimeUnit unit; /* TIME, TIMESTAMP */
} ParquetField;

/*
 * The representation of the field's vectors, to the writer and from the reader.  Decimals are
 * native integers; all other byte arrays, of fixed length or not, are FUSE_REP_BYTES.
 */
extern FuseRep parquet_field_rep(const ParquetField *field);

/* One value.  Its address serves as a one-entry FuseVector.values of the field's representation. */
typedef union ParquetValue
{
	uint8 boolean;
	int32 i32;
	int64 i64;
	float4 f4;
	float8 f8;
	int128 i128;
	FuseBytes bytes;
} ParquetValue;

/* Bounds of FUSE_REP_BYTES values are cut to this length, and remain bounds. */
#define PARQUET_MAX_BOUND_BYTES 64

/*
 * What is known of a chunk's or a page's values.  Bytes are ordered as by memcmp.  A bound of zero
 * is -0 for min and +0 for max.  Where a float is NaN the writer reports has_nan, with the bounds
 * of the other values, and the file gets no bounds: those that a reader sees cover every value.
 */
typedef struct ParquetStats
{
	int64 null_count; /* -1 if unknown */
	bool all_null;
	bool has_nan;
	bool has_min;
	bool has_max;
	bool min_exact; /* not cut short */
	bool max_exact;
	ParquetValue min;
	ParquetValue max;
} ParquetStats;

#endif /* FUSE_PARQUET_SCHEMA_H */
