/*
 * subtransaction.h
 *		Running a step whose failure must not end the transaction.
 */
#ifndef FUSE_SUBTRANSACTION_H
#define FUSE_SUBTRANSACTION_H

/*
 * Runs a step in a subtransaction and in the caller's memory context.  If it fails, it is rolled
 * back and its error is returned, a cancellation too; otherwise NULL.
 *
 * Not for ON COMMIT actions.  Core has ended the transaction's triggers by then, and would keep a
 * pointer into its memory for the next one.
 */
extern ErrorData *fuse_try(void (*step)(void *arg), void *arg);

#endif /* FUSE_SUBTRANSACTION_H */
