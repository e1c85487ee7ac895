/*
 * stream_scan.h
 *		Stream Scan, which reads a stream or a CHANGES clause.
 *
 * The plan is a CustomScan that keeps every qual in plan.qual, with the source's policies first.  For a
 * stream, the scan tuple is the stream's own row.  For CHANGES, the clause's arguments are in
 * custom_exprs, and custom_scan_tlist has the table's attributes, the three metadata columns, ctid and
 * tableoid.
 */
#ifndef FUSE_EXECUTOR_STREAM_SCAN_STREAM_SCAN_H
#define FUSE_EXECUTOR_STREAM_SCAN_STREAM_SCAN_H

#include "executor/operator.h"

#define FUSE_STREAM_SCAN_NAME "Stream Scan"

/* The columns of the scan tuple of CHANGES that follow the table's. */
#define FUSE_CHANGES_EXTRA_COLUMNS 5

/* The members of the plan's custom_private.  Citus crashes on any plan whose first one is NIL. */
typedef enum FuseStreamScanPrivate
{
	FUSE_STREAM_SCAN_IS_CLAUSE,	   /* a Boolean: it reads CHANGES */
	FUSE_STREAM_SCAN_MOVABLE_QUALS /* an integer list, for fuse_filter_create() */
} FuseStreamScanPrivate;

extern const FuseOperatorMethods fuse_stream_scan_methods;

#endif /* FUSE_EXECUTOR_STREAM_SCAN_STREAM_SCAN_H */
