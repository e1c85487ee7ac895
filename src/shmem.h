/*
 * shmem.h
 *		Lets a module ask for a piece of shared memory.
 */
#ifndef FUSE_SHMEM_H
#define FUSE_SHMEM_H

typedef struct FuseSharedArea
{
	const char *name; /* also of its LWLock tranche */
	Size (*size)(void);
	int nlocks;

	/* Receives the area; "fresh" means that it is zeroed and nobody has set it up yet. */
	void (*attach)(void *memory, bool fresh);
} FuseSharedArea;

/* To call from _PG_init(), with a static description. */
extern void fuse_shmem_request(const FuseSharedArea *area);

#endif /* FUSE_SHMEM_H */
