/*
 * delivery.c
 *		Keeps a transaction from consuming changes that its client never got.
 *
 * A delivery is the record that a query is returning the rows that it consumes.  Leaving rows
 * unfetched is an error, but that error can be caught, and so can one in the middle of a fetch,
 * while the stream stays consumed.  So a delivery outlives its query, and one that is not whole
 * fails the commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "stream/delivery.h"

typedef struct Delivery
{
	const QueryDesc *query; /* NULL once that is gone */
	char *stream_name;
	SubTransactionId subxact;
	bool whole;
} Delivery;

/* In TopTransactionContext, in the order in which they began. */
static List *deliveries;

static Delivery *
find_delivery(const QueryDesc *query)
{
	ListCell *cell;

	foreach(cell, deliveries)
	{
		if (((Delivery *) lfirst(cell))->query == query)
			return lfirst(cell);
	}
	return NULL;
}

/* Called as a query's memory goes, whose address the next one may get. */
static void
forget_query(void *query)
{
	Delivery *delivery = find_delivery(query);

	if (delivery == NULL)
		return;
	delivery->query = NULL;
	if (!delivery->whole)
		return;
	deliveries = list_delete_ptr(deliveries, delivery);
	pfree(delivery->stream_name);
	pfree(delivery);
}

void
fuse_delivery_begin(const QueryDesc *query, Oid relid)
{
	MemoryContextCallback *callback;
	MemoryContext caller;
	Delivery *delivery;

	if (find_delivery(query) != NULL)
		return;
	callback = MemoryContextAlloc(query->estate->es_query_cxt, sizeof(MemoryContextCallback));
	*callback = (MemoryContextCallback){forget_query, unconstify(QueryDesc *, query)};
	MemoryContextRegisterResetCallback(query->estate->es_query_cxt, callback);

	caller = MemoryContextSwitchTo(TopTransactionContext);
	delivery = palloc(sizeof(Delivery));
	*delivery = (Delivery){query, get_rel_name(relid), GetCurrentSubTransactionId()};
	deliveries = lappend(deliveries, delivery);
	MemoryContextSwitchTo(caller);
}

bool
fuse_delivery_is_open(const QueryDesc *query)
{
	Delivery *delivery = find_delivery(query);

	return delivery != NULL && !delivery->whole;
}

static void
check_whole(const Delivery *delivery)
{
	if (!delivery->whole)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("a query that consumes stream \"%s\" has rows that were not fetched",
					delivery->stream_name),
			 errdetail("Those changes would be consumed too."),
			 errhint("Fetch all rows before the commit, and use max_batch_size to get fewer.")));
}

void
fuse_delivery_end(const QueryDesc *query, bool whole)
{
	Delivery *delivery = find_delivery(query);

	if (delivery == NULL)
		return;
	delivery->whole |= whole;
	check_whole(delivery);
}

void
fuse_deliveries_check(void)
{
	ListCell *cell;

	foreach(cell, deliveries)
		check_whole(lfirst(cell));
}

void
fuse_deliveries_forget(SubTransactionId subxact)
{
	while (deliveries != NIL && ((Delivery *) llast(deliveries))->subxact >= subxact)
		deliveries = list_delete_last(deliveries);
}
