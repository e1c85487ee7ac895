/*
 * load.h
 *		Giving an import's batches to a load.  Private to import/.
 */
#ifndef FUSE_EXCHANGE_IMPORT_LOAD_H
#define FUSE_EXCHANGE_IMPORT_LOAD_H

#include "storage/dsm.h"
#include "storage/shm_toc.h"

#include "exchange/import/source.h"

/*
 * Loads as many rows as it can, and returns how many.  Core must go on from the import's due line, and may
 * find a failure there.  The lists are those that BeginCopyFrom() was given.
 */
extern uint64 import_load(Import *import, List *columns, List *options);

extern PGDLLEXPORT void fuse_import_worker(dsm_segment *segment, shm_toc *toc);

#endif /* FUSE_EXCHANGE_IMPORT_LOAD_H */
