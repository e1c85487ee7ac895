/*
 * in_flight.h
 *		Waiting for transactions that have drawn their commit time and not yet committed.
 */
#ifndef FUSE_IN_FLIGHT_H
#define FUSE_IN_FLIGHT_H

#include "datatype/timestamp.h"
#include "utils/relcache.h"

/* Returns once every commit to the table up to a settled time has ended, one way or the other. */
extern void fuse_await_commits(Relation rel, TimestampTz time);

/* Raises an error that names the transaction, if it is prepared. */
extern void fuse_refuse_prepared(Relation rel, TransactionId xid);

#endif /* FUSE_IN_FLIGHT_H */
