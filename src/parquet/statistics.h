/*
 * statistics.h
 *		Computing the bounds of values, and their form in a file.
 */
#ifndef FUSE_PARQUET_STATISTICS_H
#define FUSE_PARQUET_STATISTICS_H

#include "parquet/schema.h"
#include "parquet/thrift.h"

/* Widens the bounds to cover values, none of them NULL.  Byte bounds point at those values. */
extern void parquet_stats_add(ParquetStats *stats, const ParquetField *field, const void *values,
							  int count);

/* Adds the bounds and the NULLs of a part, which must not be finished yet. */
extern void parquet_stats_merge(ParquetStats *stats, const ParquetField *field,
								const ParquetStats *part);

/* Readies bounds to be stored.  Byte bounds are cut short and copied to CurrentMemoryContext. */
extern void parquet_stats_finish(ParquetStats *stats, const ParquetField *field);

/* Writes one bound as a binary value, and reads one, returning false if it is of no use. */
extern void parquet_put_bound(ThriftWriter *writer, int id, const ParquetField *field,
							  const ParquetValue *bound);
extern bool parquet_get_bound(FuseBytes stored, const ParquetField *field, ParquetValue *bound);

/* Appends a Statistics struct, and reads one, which may be empty. */
extern void parquet_put_statistics(ParquetBuffer *out, const ParquetField *field,
								   const ParquetStats *stats);
extern void parquet_get_statistics(FuseBytes encoded, const ParquetField *field, int32 row_count,
								   ParquetStats *stats);

#endif /* FUSE_PARQUET_STATISTICS_H */
