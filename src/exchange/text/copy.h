/*
 * copy.h
 *		COPY FROM in CSV or text format, into a table that a load suits.
 */
#ifndef FUSE_EXCHANGE_TEXT_COPY_H
#define FUSE_EXCHANGE_TEXT_COPY_H

#include "parser/parse_node.h"

/* Whether a COPY FROM is for us and not for core.  If so, its table is locked. */
extern bool fuse_text_copy_suits(const CopyStmt *stmt);

/* Runs such a statement, and returns the number of rows inserted. */
extern uint64 fuse_text_copy(ParseState *pstate, const CopyStmt *stmt);

#endif /* FUSE_EXCHANGE_TEXT_COPY_H */
