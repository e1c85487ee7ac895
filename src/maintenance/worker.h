/*
 * worker.h
 *		The background worker, which compacts and vacuums tables unasked.
 */
#ifndef FUSE_WORKER_H
#define FUSE_WORKER_H

/* Has a table of this database vacuumed soon.  Can't fail or wait. */
extern void fuse_worker_request(Oid relid);

#endif /* FUSE_WORKER_H */
