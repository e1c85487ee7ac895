/*
 * sequences.h
 *		Moving a table's sequences past the values of rows that are put back.
 */
#ifndef FUSE_COMMAND_TABLE_SEQUENCES_H
#define FUSE_COMMAND_TABLE_SEQUENCES_H

#include "nodes/pg_list.h"
#include "utils/rel.h"

/* The serial and identity sequences of a table's columns, for the functions below. */
extern List *fuse_sequences_find(Relation rel);

/* Takes note of a row that has all of the table's columns. */
extern void fuse_sequences_note_row(List *sequences, const Datum *values, const bool *isnull);

/* Moves each sequence that could still give a value that was noted. */
extern void fuse_sequences_advance(List *sequences);

/* Does all that for the rows of a new table, whose keys the next INSERT would otherwise get. */
extern void fuse_sequences_pass_rows(Oid relid);

#endif /* FUSE_COMMAND_TABLE_SEQUENCES_H */
