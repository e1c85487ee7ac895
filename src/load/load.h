/*
 * load.h
 *		Inserting batches into a table, with all that INSERT and COPY do for each row.
 *
 * A load routes rows to partitions, computes generated columns, checks constraints and makes index
 * entries.  It raises no error about a row but for a duplicate key.  It declines the batch instead, and the
 * caller lets core insert those rows, and say what is wrong.
 *
 * The rows can be found only once the load has ended, so nothing may run meanwhile that could look for them.
 */
#ifndef FUSE_LOAD_LOAD_H
#define FUSE_LOAD_LOAD_H

#include "lib/stringinfo.h"
#include "utils/rel.h"

#include "vector/batch.h"

typedef struct FuseLoad FuseLoad;

/* Whether a load is worth trying: a table is a fuse table or has one as a partition, and has no trigger. */
extern bool fuse_load_suits(Relation rel);

/* Whether an expression or a query has a volatile function that could look for the rows. */
extern bool fuse_load_could_be_seen(Node *node);

/* Begins a load under CurrentMemoryContext.  The table stays open, and the user may insert into it. */
extern FuseLoad *fuse_load_begin(Relation rel, CommandId cid);

/*
 * Takes all of a batch's selected rows, or returns false and takes none.  It declines if a row breaks a
 * constraint, has no partition, or belongs in one that can't be loaded.
 *
 * The batch's first columns are the table's; dropped and generated ones are never read.  "labels" is NULL,
 * or has a number for each of its rows, such as that of a line.
 */
extern bool fuse_load_add(FuseLoad *load, FuseBatch *batch, const int64 *labels);

/* Makes blocks of the rows so far, unless they are few.  Ending does that too, but later. */
extern void fuse_load_seal(FuseLoad *load);

/* Makes the rows the transaction's, indexes them and frees the load.  Returns how many they are. */
extern uint64 fuse_load_end(FuseLoad *load);

/* For an error's context: the label of the row that is being indexed, or 0. */
extern int64 fuse_load_current_label(const FuseLoad *load);

/* ---- With parallel workers ---- */

/* What a worker needs to know.  It has no pointers. */
typedef struct FuseLoadTicket
{
	Size size;
	Size limit;
	Oid relid;
	int nleaves;
	Oid leaves
		[FLEXIBLE_ARRAY_MEMBER]; /* those that the leader has locked and prepared, ascending */
} FuseLoadTicket;

/*
 * Whether rows can be inserted into a table in parallel mode, by workers' loads and by core in the leader.
 * If so, all its partitions are locked, and the transaction has an id.
 */
extern bool fuse_load_allows_workers(Relation rel);

/* Divides a new load's memory among processes, and returns the workers' ticket; NULL if they can't help. */
extern FuseLoadTicket *fuse_load_share(FuseLoad *load, int processes);

/* Begins a worker's part of that load. */
extern FuseLoad *fuse_load_join(const FuseLoadTicket *ticket);

/* Ends and frees it, and appends what the leader must import. */
extern void fuse_load_export(FuseLoad *load, StringInfo out);

extern void fuse_load_import(FuseLoad *load, const char *data, Size len);

#endif /* FUSE_LOAD_LOAD_H */
