/*
 * thrift.h
 *		Thrift's compact protocol, in which Parquet keeps its metadata.
 *
 * Reading allocates nothing and never leaves its input.  A struct is read whole into an array by
 * field id, and its members are then asked for with their type and range.
 */
#ifndef FUSE_PARQUET_THRIFT_H
#define FUSE_PARQUET_THRIFT_H

#include "parquet/buffer.h"

typedef enum ThriftType
{
	THRIFT_STOP = 0,
	THRIFT_TRUE = 1,
	THRIFT_FALSE = 2,
	THRIFT_I8 = 3,
	THRIFT_I16 = 4,
	THRIFT_I32 = 5,
	THRIFT_I64 = 6,
	THRIFT_DOUBLE = 7,
	THRIFT_BINARY = 8,
	THRIFT_LIST = 9,
	THRIFT_SET = 10,
	THRIFT_MAP = 11,
	THRIFT_STRUCT = 12,
	THRIFT_UUID = 13
} ThriftType;

/* Fields with this id or a higher one are skipped. */
#define THRIFT_MAX_FIELDS 24

#define THRIFT_MAX_DEPTH 16

/* The byte that opens a field whose id exceeds the last one by 1 to 15. */
#define THRIFT_FIELD_HEADER(id_delta, type) ((id_delta) << 4 | (type))

typedef struct ThriftStruct
{
	uint8 types[THRIFT_MAX_FIELDS]; /* THRIFT_STOP if absent */
	union
	{
		int64 integer;
		ParquetInput encoded; /* all other types */
	} fields[THRIFT_MAX_FIELDS];
} ThriftStruct;

/* These consume a value: the outermost struct, or an element of a list. */
extern void thrift_take_struct(ParquetInput *in, ThriftStruct *result);
extern FuseBytes thrift_take_binary(ParquetInput *in);

/*
 * A short cut for the structs that scans read all the time, which can then be taken as the writer
 * lays them out.  Consumes an integer field, which must have the next id, this type and this range.
 * If not it returns false, and the caller starts over with thrift_take_struct().
 */
static inline bool
thrift_take_next(ParquetInput *in, ThriftType type, int64 min, int64 max, int64 *value)
{
	if (parquet_take_byte(in) != THRIFT_FIELD_HEADER(1, type))
		return false;
	*value = parquet_take_zigzag(in);
	return *value >= min && *value <= max;
}

/* Is the field there? */
static inline bool
thrift_has(const ThriftStruct *parent, int id)
{
	return parent->types[id] != THRIFT_STOP;
}

/* These raise an error if the field is absent, has another type, or is out of range. */
extern int64 thrift_int(const ThriftStruct *parent, int id, int64 min, int64 max);
extern FuseBytes thrift_binary(const ThriftStruct *parent, int id);
extern void thrift_struct(const ThriftStruct *parent, int id, ThriftStruct *result);
extern FuseBytes thrift_encoded_struct(const ThriftStruct *parent, int id);

/* Returns a list's length, which is no more than its size in bytes.  Booleans are THRIFT_TRUE. */
extern int thrift_list(const ThriftStruct *parent, int id, ThriftType type, ParquetInput *elements);

/* These have a default for an absent field. */
extern int64 thrift_int_or(const ThriftStruct *parent, int id, int64 min, int64 max, int64 absent);
extern bool thrift_bool_or(const ThriftStruct *parent, int id, bool absent);

/* Fields are written by ascending id.  THRIFT_ELEMENT, for an id, writes an element of a list. */
#define THRIFT_ELEMENT 0

typedef struct ThriftWriter
{
	ParquetBuffer *out;
	int depth;
	int last_id[THRIFT_MAX_DEPTH];
} ThriftWriter;

/* Begins the outermost struct.  Like every other, it needs a thrift_end_struct(). */
extern void thrift_begin(ThriftWriter *writer, ParquetBuffer *out);

extern void thrift_begin_struct(ThriftWriter *writer, int id);
extern void thrift_end_struct(ThriftWriter *writer);
extern void thrift_put_encoded_struct(ThriftWriter *writer, int id, FuseBytes encoded);

/* Writes a union that is set to an empty struct, which is how Parquet spells many enums. */
extern void thrift_put_choice(ThriftWriter *writer, int id, int choice);

extern void thrift_put_list(ThriftWriter *writer, int id, ThriftType type, int count);
extern void thrift_put_bool(ThriftWriter *writer, int id, bool value);
extern void thrift_put_i8(ThriftWriter *writer, int id, int8 value);
extern void thrift_put_i32(ThriftWriter *writer, int id, int32 value);
extern void thrift_put_i64(ThriftWriter *writer, int id, int64 value);
extern void thrift_put_binary(ThriftWriter *writer, int id, FuseBytes value);
extern void thrift_put_string(ThriftWriter *writer, int id, const char *value);

#endif /* FUSE_PARQUET_THRIFT_H */
