/*
 * scan_internal.h
 *		The state of a Fuse Scan.
 */
#ifndef FUSE_EXECUTOR_SCAN_SCAN_INTERNAL_H
#define FUSE_EXECUTOR_SCAN_SCAN_INTERNAL_H

#include "access/sysattr.h"

#include "executor/scan/past.h"
#include "executor/scan/scanner.h"
#include "expr/rows.h"

typedef struct FuseScanState
{
	FuseOperator op;
	FuseFilter *filter;
	FuseSummary *summary;		   /* set if manifests may answer for blocks */
	bool only_proves;			   /* and then only for whether their rows pass the quals */
	struct FuseIdentity *identity; /* set if its batches have ctid and tableoid too */
	Bitmapset *output_columns;
	bool identify;	   /* the scan tuple needs its system columns */
	bool plain_output; /* the target list is only columns */

	FusePast *past; /* NULL for the present */
	MemoryContext version_context;
	FuseTableVersion *version; /* both made in that when the first row is asked for */
	FuseScanner *scanner;
	bool in_pass;
	int64 passes; /* that have begun */
	int64 tested; /* rows, in all of them */
	FuseProgress own_progress;

	/* Under a bounded Sort, rows are chosen first, and then read again for their other columns. */
	FuseTop *top;
	int64 *winners; /* their tags */
	int nwinners;
	int next_winner;

	FuseBatch *batch; /* NULL before the first and after the last */
	int index;		  /* of the current row in its selection */

	/* How rows are formed, for one version of the filter. */
	uint64 row_version;
	bool qualify;			/* rows have quals to pass */
	TupleTableSlot *direct; /* the slot to return, if rows can go straight into it */
	FuseRows early;			/* the columns that every selected row needs */
	FuseRows late;			/* those that only rows which pass ExecQual need */
} FuseScanState;

/* An attribute number as a member of a set from pull_varattnos(). */
#define COLUMN_MEMBER(attnum) ((attnum) -FirstLowInvalidHeapAttributeNumber)

/* Whether a set from pull_varattnos() has the column, alone or in the whole row. */
static inline bool
uses_column(const Bitmapset *columns, AttrNumber attnum)
{
	return bms_is_member(COLUMN_MEMBER(attnum), columns) ||
		   bms_is_member(COLUMN_MEMBER(InvalidAttrNumber), columns);
}

/* In rows.c: the node's ExecProcNode and next_batch, and closing the rows that they opened. */
extern TupleTableSlot *fuse_scan_next_tuple(PlanState *ps);
extern FuseBatch *fuse_scan_next_batch(FuseOperator *op);
extern void fuse_scan_close_version(FuseScanState *state);

/* In identity.c: the method serve_system_columns, and a batch of a block with those columns added. */
extern List *fuse_scan_serve_identity(FuseOperator *op, List *exprs);
extern FuseBatch *fuse_identity_add(struct FuseIdentity *identity, FuseBatch *batch);

/* In parallel.c: the methods for parallel scans. */
extern Size fuse_scan_shared_size(FuseOperator *op, int members);
extern void fuse_scan_share(FuseOperator *op, bool again);
extern void fuse_scan_attach(FuseOperator *op);
extern void fuse_scan_detach(FuseOperator *op);

#endif /* FUSE_EXECUTOR_SCAN_SCAN_INTERNAL_H */
