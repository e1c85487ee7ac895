/*
 * values.h
 *		Single values of a vector.
 */
#ifndef FUSE_VECTOR_VALUES_H
#define FUSE_VECTOR_VALUES_H

#include "vector/vector.h"

/* The value of a NULL or undefined row of bytes: empty, but readable as a value of fixed length. */
extern const char fuse_zero_bytes[NAMEDATALEN];

#define FUSE_NO_BYTES ((FuseBytes){fuse_zero_bytes, 0})

/* Makes values zero or empty, and so safe to read. */
extern void fuse_values_clear(void *values, FuseRep rep, int count);

/* The entry of vector->values that holds a row. */
static inline uint32
fuse_row_entry(const FuseVector *vector, int row)
{
	return vector->codes ? vector->codes[row] : (uint32) row;
}

static inline bool
fuse_row_is_null(const FuseVector *vector, int row)
{
	return vector->nulls != NULL && vector->nulls[row];
}

/* A row of a vector of 32-bit or 64-bit integers. */
static inline int64
fuse_row_integer(const FuseVector *vector, int row)
{
	uint32 entry = fuse_row_entry(vector, row);

	return vector->rep == FUSE_REP_INT32 ? ((const int32 *) vector->values)[entry]
										 : ((const int64 *) vector->values)[entry];
}

/* One shape of FUSE_EACH_INTEGER. */
#define FUSE_INTEGER_LOOP(type, row_of_i, entry_of_row, ...)                                       \
	for (int i_ = 0; i_ < count_; i_++)                                                            \
	{                                                                                              \
		const Size row = (row_of_i);                                                               \
		const int64 value = ((const type *) values_)[entry_of_row];                                \
                                                                                                   \
		__VA_ARGS__;                                                                               \
	}

#define FUSE_INTEGER_LOOPS(type, is_dense, ...)                                                    \
	if (codes_ != NULL && (is_dense))                                                              \
		FUSE_INTEGER_LOOP(type, i_, codes_[row], __VA_ARGS__)                                      \
	else if (codes_ != NULL)                                                                       \
		FUSE_INTEGER_LOOP(type, rows_[i_], codes_[row], __VA_ARGS__)                               \
	else if (is_dense)                                                                             \
		FUSE_INTEGER_LOOP(type, i_, row, __VA_ARGS__)                                              \
	else                                                                                           \
		FUSE_INTEGER_LOOP(type, rows_[i_], row, __VA_ARGS__)

/* Runs a statement for each selected "row" of such a vector and its "value", in a loop for each shape. */
#define FUSE_EACH_INTEGER(vector, selection, ...)                                                  \
	do                                                                                             \
	{                                                                                              \
		const FuseVector *vector_ = (vector);                                                      \
		const void *values_ = vector_->values;                                                     \
		const uint32 *codes_ = vector_->codes;                                                     \
		const uint16 *rows_ = (selection)->rows;                                                   \
		const int count_ = (selection)->count;                                                     \
                                                                                                   \
		if (vector_->rep == FUSE_REP_INT32)                                                        \
		{                                                                                          \
			FUSE_INTEGER_LOOPS(int32, count_ == vector_->count, __VA_ARGS__)                       \
		}                                                                                          \
		else                                                                                       \
		{                                                                                          \
			FUSE_INTEGER_LOOPS(int64, count_ == vector_->count, __VA_ARGS__)                       \
		}                                                                                          \
	} while (0)

/* A row of a vector of FUSE_REP_BYTES. */
static inline FuseBytes
fuse_row_bytes(const FuseVector *vector, int row)
{
	return ((const FuseBytes *) vector->values)[fuse_row_entry(vector, row)];
}

static inline bool
fuse_same_bytes(FuseBytes a, FuseBytes b)
{
	return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

/* A string without its trailing spaces, as the type char compares it. */
static inline FuseBytes
fuse_bytes_unpadded(FuseBytes string)
{
	while (string.len > 0 && string.data[string.len - 1] == ' ')
		string.len--;
	return string;
}

#endif /* FUSE_VECTOR_VALUES_H */
