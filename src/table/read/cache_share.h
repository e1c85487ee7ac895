/*
 * cache_share.h
 *		Bounds what all sessions together keep in their caches from one statement to the next.
 */
#ifndef FUSE_TABLE_READ_CACHE_SHARE_H
#define FUSE_TABLE_READ_CACHE_SHARE_H

extern void fuse_cache_share_init(void);

/* To call when a transaction has ended, and nothing points into the caches.  It can't fail. */
extern void fuse_cache_share_settle(void);

/*
 * To call after each statement of the client's, since the session may then sit idle in its
 * transaction.
 */
extern void fuse_cache_share_end_statement(void);

#endif /* FUSE_TABLE_READ_CACHE_SHARE_H */
