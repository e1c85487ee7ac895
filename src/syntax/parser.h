/*
 * parser.h
 *		The statements and clauses that stock PostgreSQL rejects.
 */
#ifndef FUSE_PARSER_H
#define FUSE_PARSER_H

/* Defines fuse.native_syntax, and takes over raw_parser() if it is on. */
extern void fuse_parser_init(void);

#endif /* FUSE_PARSER_H */
