/*
 * import.h
 *		COPY FROM in Parquet format.
 */
#ifndef FUSE_EXCHANGE_IMPORT_IMPORT_H
#define FUSE_EXCHANGE_IMPORT_IMPORT_H

#include "parser/parse_node.h"

/*
 * Runs a statement whose options have been checked, and returns the number of rows inserted.  Unless
 * "on_vectors", core inserts them all.
 */
extern uint64 fuse_import(ParseState *pstate, const CopyStmt *stmt, bool on_vectors);

#endif /* FUSE_EXCHANGE_IMPORT_IMPORT_H */
