/*
 * check.h
 *		Finding all that is damaged in a table.
 */
#ifndef FUSE_MAINTENANCE_CHECK_CHECK_H
#define FUSE_MAINTENANCE_CHECK_CHECK_H

#include "catalog/manifest/manifest.h"

typedef struct FuseProblem
{
	const char *location;
	const char *problem;		 /* a sentence, or an error's message */
	bool in_history;			 /* the table's present rows don't depend on it */
	FusePosition first_position; /* with the last, around the rows concerned; 0 if unknown */
	FusePosition last_position;
} FuseProblem;

/* The problem lasts only for the call, which may be in a subtransaction. */
typedef void (*FuseProblemVisitor)(const FuseProblem *problem, void *arg);

/* Checks all that a table keeps, as a new snapshot sees it.  AccessShareLock is enough. */
extern void fuse_check_table(Relation rel, FuseProblemVisitor visit, void *arg);

#endif /* FUSE_MAINTENANCE_CHECK_CHECK_H */
