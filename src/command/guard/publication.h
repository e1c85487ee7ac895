/*
 * publication.h
 *		Keeps fuse tables out of publications, and the manifests out of subscriptions.
 */
#ifndef FUSE_COMMAND_GUARD_PUBLICATION_H
#define FUSE_COMMAND_GUARD_PUBLICATION_H

#include "nodes/parsenodes.h"

/* What to check once core has run a statement.  It starts as zeros. */
typedef struct FusePublicationChecks
{
	const char *publication;
	List *covered; /* by that publication, before the statement */
	const char *subscription;
	Oid altered;
	RangeVar *created;
} FusePublicationChecks;

/* Before a statement: fills in the checks that it needs, and returns false if it needs none. */
extern bool fuse_publication_prepare_checks(Node *stmt, FusePublicationChecks *checks);

/* After it: makes those checks, on the catalogs as the statement left them. */
extern void fuse_publication_run_checks(const FusePublicationChecks *checks);

/* After a query's analysis: refuses a subscriber a list of published tables with a fuse table in it. */
extern void fuse_publication_check_listing(Query *query, const char *text);

#endif /* FUSE_COMMAND_GUARD_PUBLICATION_H */
