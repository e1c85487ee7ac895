/*
 * reader.c
 *		Finds the ends of rows as core's CopyReadLineText() does, without looking at every byte.
 *
 * A row ends at a newline, unless CSV quotes it or a backslash escapes it in text.  Most rows have neither
 * character, and two searches show that.  We only cut, and every piece is then parsed by core.  So we need to
 * agree with core only up to its first error, and can ignore a stray carriage return.
 *
 * What the end marker means depends on the server's version, so we stop before any row that might have one.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "exchange/text/reader.h"

static bool
is_plain_mark(char c)
{
	return c != '\0' && c != '\n' && c != '\r' && !IS_HIGHBIT_SET(c);
}

/* In an encoding that only clients can have, a character's later bytes may look like ASCII. */
bool
text_can_be_cut(CopyFromState copy)
{
	const CopyFormatOptions *options = &copy->opts;

	return !PG_ENCODING_IS_CLIENT_ONLY(copy->file_encoding) &&
		   (!options->csv_mode || (is_plain_mark(options->quote[0]) && options->quote[0] != '\\' &&
								   is_plain_mark(options->escape[0])));
}

/* ---- The buffer ---- */

void
text_reader_init(TextReader *reader, TextInput *input, CopyFromState copy)
{
	*reader = (TextReader){input, &copy->opts, {.eol = EOL_UNKNOWN}, TEXT_NO_END};
	initStringInfo(&reader->buffer);
}

void
text_reader_seek(TextReader *reader, TextPlace place, uint64 end)
{
	reader->place = place;
	reader->end = end;
	resetStringInfo(&reader->buffer);
}

static int
read_more(TextReader *reader, char *dest, int len)
{
	uint64 offset = reader->place.offset + text_reader_ahead(reader);

	len = (int) Min(len, reader->end - offset);
	return len > 0 ? text_input_read(reader->input, offset, dest, len) : 0;
}

/* The buffer grows only as bytes arrive, since most inputs are small. */
bool
text_reader_fill(TextReader *reader, int bytes)
{
	StringInfo buffer = &reader->buffer;

	buffer->len = text_reader_ahead(reader);
	memmove(buffer->data, buffer->data + buffer->cursor, buffer->len);
	buffer->cursor = 0;
	while (buffer->len < bytes)
	{
		int count;

		enlargeStringInfo(buffer, 1);
		count = read_more(reader, buffer->data + buffer->len,
						  Min(bytes, buffer->maxlen - 1) - buffer->len);
		if (count == 0)
			return false;
		buffer->len += count;
	}
	return true;
}

int
text_reader_take(TextReader *reader, char *dest, int len)
{
	if (text_reader_ahead(reader) == 0)
		len = read_more(reader, dest, len);
	else
	{
		len = Min(len, text_reader_ahead(reader));
		memcpy(dest, reader->buffer.data + reader->buffer.cursor, len);
		reader->buffer.cursor += len;
	}
	reader->place.offset += len;
	return len;
}

/* ---- Rows ---- */

/* The newline that ends a row of text with a backslash in it, or NULL. */
static const char *
end_of_escaped_row(const char *at, const char *end)
{
	for (; at < end; at++)
	{
		if (*at == '\n')
			return at;
		if (*at == '\\' && (++at == end || *at == '.'))
			break;
	}
	return NULL;
}

/* The same for a row of CSV with a quote in it.  Adds the line ends within quotes to *lines. */
static const char *
end_of_quoted_row(const TextReader *reader, const char *at, const char *end, int *lines)
{
	char quote = reader->options->quote[0];
	char escape = reader->options->escape[0];
	char counted = reader->place.eol == EOL_NL ? '\n' : '\r';

	for (; at < end; at++)
	{
		if (*at == '\n')
			return at;
		if (*at != quote)
			continue;
		for (at++; at < end && *at != quote; at++)
		{
			if (*at == escape && at + 1 < end && (at[1] == quote || at[1] == escape))
				at++;
			*lines += *at == counted;
		}
		if (at == end)
			break;
	}
	return NULL;
}

static inline const char *
end_of_row(const TextReader *reader, const char *row, const char *end, int *lines)
{
	const char *newline = memchr(row, '\n', end - row);
	const char *mark;

	if (newline == NULL)
		return NULL;
	if (!reader->options->csv_mode)
	{
		mark = memchr(row, '\\', newline - row);
		return mark == NULL ? newline : end_of_escaped_row(mark, end);
	}
	if (row[0] == '\\' && row[1] == '.' && (row[2] == '\r' || row[2] == '\n'))
		return NULL;
	mark = memchr(row, reader->options->quote[0], newline - row);
	return mark == NULL ? newline : end_of_quoted_row(reader, mark, end, lines);
}

TextPiece
text_reader_cut(TextReader *reader, int max_rows)
{
	TextPiece piece = {0};
	const char *end;

	/* With its terminator, the buffer then has just a power of two. */
	if (text_reader_ahead(reader) < TEXT_PIECE_BYTES)
		(void) text_reader_fill(reader, 2 * TEXT_PIECE_BYTES - 2);
	piece.data = reader->buffer.data + reader->buffer.cursor;
	end = piece.data + Min(text_reader_ahead(reader), TEXT_PIECE_BYTES);
	for (; piece.rows < max_rows; piece.rows++)
	{
		int lines = 1;
		const char *newline = end_of_row(reader, piece.data + piece.len, end, &lines);

		if (newline == NULL)
			break;
		piece.len = (int) (newline + 1 - piece.data);
		piece.lines += lines;
	}
	return piece;
}

void
text_reader_pass(TextReader *reader, const TextPiece *piece)
{
	reader->buffer.cursor += piece->len;
	reader->place.offset += piece->len;
	reader->place.line += piece->lines;
}
