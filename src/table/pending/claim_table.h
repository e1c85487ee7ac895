/*
 * claim_table.h
 *		Fresh claims in shared memory, where other backends can see them.
 *
 * A backend takes a slot for each (storage, range, mode) that it claims in, and sets a bit in it
 * for each position.  Releasing a slot changes the range's stamp. table/write/README.md says how
 * that keeps a claimant from missing a claim on its way to the manifest.
 */
#ifndef FUSE_TABLE_PENDING_CLAIM_TABLE_H
#define FUSE_TABLE_PENDING_CLAIM_TABLE_H

#include "table/manifest/deletion.h"

typedef struct FuseClaimSlot FuseClaimSlot;

/* A set of FuseClaimModes. */
#define FUSE_MODE_BIT(mode) (1 << (mode))
#define FUSE_MODES_DELETING (FUSE_MODE_BIT(FUSE_CLAIM_UPDATE) | FUSE_MODE_BIT(FUSE_CLAIM_DELETE))

/* The running transaction that holds a claim. */
typedef struct FuseHolder
{
	TransactionId xid; /* the subtransaction to wait for */
	TransactionId top;
} FuseHolder;

/* One bit that a claimant wants to set. */
typedef struct FuseClaimRequest
{
	FuseClaimSlot *slot;
	FusePosition position;
	int conflicts; /* the modes in which nobody else may hold the position */
	uint64 stamp;  /* from before the claimant checked the manifest */
} FuseClaimRequest;

/* Many bits in one slot. */
typedef struct FuseRangeRequest
{
	FuseClaimSlot *slot;
	const FuseDeletion *claims;
	int conflicts;
	uint64 stamp;
} FuseRangeRequest;

typedef enum FuseClaimOutcome
{
	FUSE_CLAIM_GRANTED,
	FUSE_CLAIM_HELD,
	FUSE_CLAIM_STALE /* check the manifest again */
} FuseClaimOutcome;

/* How many slots a backend can always get, if it releases them at once. */
#define FUSE_SPARE_SLOTS 2

extern void fuse_claim_table_init(void);

/* An empty slot; NULL if this backend has its share, or none is left but the spare ones. */
extern FuseClaimSlot *fuse_claim_slot_take(FuseStorageId storage, int64 range, FuseClaimMode mode,
										   bool spare);
extern void fuse_claim_slot_release(FuseClaimSlot *slot);

/* Moves the bits of one slot into another of the same range and mode, and releases it. */
extern void fuse_claim_slot_merge(FuseClaimSlot *into, FuseClaimSlot *from);

/* Sets or clears a bit that nobody else can want. */
extern void fuse_claim_slot_set(FuseClaimSlot *slot, FusePosition position, bool value);

extern int fuse_claim_slots_held(void);

/* Whether half of all slots are taken, by any backend. */
extern bool fuse_claim_slots_are_scarce(void);

extern uint64 fuse_claim_stamp(FuseStorageId storage, FusePosition position);

/* Sets all of the bits, which are of one storage, or none. */
extern FuseClaimOutcome fuse_claim_acquire(const FuseClaimRequest *requests, int count,
										   FuseHolder *holder);

/* The same, for a claimant that won't wait, and so needs to know no holder. */
extern FuseClaimOutcome fuse_claim_acquire_ranges(const FuseRangeRequest *requests, int count);

/* Whether another running transaction holds the position in one of the modes. */
extern bool fuse_claim_holder(FuseStorageId storage, FusePosition position, int modes,
							  FuseHolder *holder);

/* Announces this backend's speculative insertion, or with token 0 its end. */
extern void fuse_speculation_set(FuseStorageId storage, FusePosition position, uint32 token);

/* The token of another backend's speculative insertion at a position, or 0. */
extern uint32 fuse_speculation_token(FuseStorageId storage, FusePosition position);

#endif /* FUSE_TABLE_PENDING_CLAIM_TABLE_H */
