/*
 * percentile.h
 *		percentile_cont, percentile_disc and mode of the numbers in a log, without tuplesort.
 */
#ifndef FUSE_EXECUTOR_AGGREGATE_FUNCTION_PERCENTILE_H
#define FUSE_EXECUTOR_AGGREGATE_FUNCTION_PERCENTILE_H

#include "executor/aggregate/function/cell.h"

typedef struct FusePercentiles FusePercentiles;

/* NULL unless the call is one of those, in the default order of a type that vectors hold as numbers. */
extern FusePercentiles *fuse_percentiles_create(const Aggref *call, const FuseRowType *type);

/*
 * Computes a result in "context", and leaves the reader where it is.  False if PostgreSQL's own
 * functions must, as for a result that is NULL or an error, or numerics of several scales.
 */
extern bool fuse_percentiles_compute(FusePercentiles *percentiles, const FuseLogReader *reader,
									 const NullableDatum *direct, MemoryContext context,
									 Datum *result);

#endif /* FUSE_EXECUTOR_AGGREGATE_FUNCTION_PERCENTILE_H */
