/*
 * piece.h
 *		Having core parse pieces of the input, and loading their rows.
 */
#ifndef FUSE_EXCHANGE_TEXT_PIECE_H
#define FUSE_EXCHANGE_TEXT_PIECE_H

#include "exchange/text/convert.h"
#include "exchange/text/reader.h"

/* One process's part in a COPY FROM.  It is fuse_context.text_copy for as long as core may ask for input. */
typedef struct FuseTextCopy
{
	CopyFromState copy;
	TextInput input;
	TextReader reader;

	/* NULL if core inserts all rows. */
	FuseFeed *feed;
	TextConverter *converter;

	TextPiece unparsed;
	ErrorData *failure; /* what the load raised */

	/* In the leader of a parallel COPY. */
	struct FuseCrew *crew;
	const CopyStmt *stmt;
} FuseTextCopy;

/* Makes core's parser forget what it has read, and go on at a place with the bytes of a source. */
extern void text_parser_restart(CopyFromState copy, TextPlace place, copy_data_source_cb source);

/* The source of the piece that is being loaded. */
extern int text_supply_piece(void *dest, int least, int most);

/* Loads a batch of a reader's next rows, and moves past them.  False if only core can take the next row. */
extern bool text_load_piece(FuseTextCopy *state, TextReader *reader);

#endif /* FUSE_EXCHANGE_TEXT_PIECE_H */
