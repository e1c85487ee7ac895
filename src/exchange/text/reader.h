/*
 * reader.h
 *		Cutting CSV or text into pieces of whole rows.
 */
#ifndef FUSE_EXCHANGE_TEXT_READER_H
#define FUSE_EXCHANGE_TEXT_READER_H

#include "exchange/text/input.h"

/* The most bytes of a piece.  A reader is at most twice as far ahead of its place, unless it is told to. */
#define TEXT_PIECE_BYTES (1024 * 1024)

#define TEXT_NO_END PG_UINT64_MAX

/* The start of a row, with all that core's parser knows there. */
typedef struct TextPlace
{
	uint64 offset;
	uint64 line; /* the number of the last one before it */
	EolType eol;
} TextPlace;

typedef struct TextPiece
{
	const char *data;
	int len;
	int rows;
	int lines; /* as core counts them, if the reader knows how lines end */
} TextPiece;

typedef struct TextReader
{
	TextInput *input;
	const CopyFormatOptions *options;
	TextPlace place;
	uint64 end;			   /* the offset at which it stops */
	StringInfoData buffer; /* from its cursor on, the bytes at "place" */
} TextReader;

/* Whether we can tell where the rows of this input end. */
extern bool text_can_be_cut(CopyFromState copy);

extern void text_reader_init(TextReader *reader, TextInput *input, CopyFromState copy);

extern void text_reader_seek(TextReader *reader, TextPlace place, uint64 end);

/* The bytes that it has read beyond its place. */
static inline int
text_reader_ahead(const TextReader *reader)
{
	return reader->buffer.len - reader->buffer.cursor;
}

/* Reads until it is so far ahead; false if the input ends before. */
extern bool text_reader_fill(TextReader *reader, int bytes);

/*
 * The next rows, which last until the reader is used again.  There are none at the end, nor before a row that
 * only core may read: an end marker, a last row without a line end, or one that is longer than a piece.
 */
extern TextPiece text_reader_cut(TextReader *reader, int max_rows);

/* Moves past that piece. */
extern void text_reader_pass(TextReader *reader, const TextPiece *piece);

/* Consumes up to "len" bytes, wherever rows end, and returns how many; 0 at the end. */
extern int text_reader_take(TextReader *reader, char *dest, int len);

#endif /* FUSE_EXCHANGE_TEXT_READER_H */
