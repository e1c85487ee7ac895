/*
 * piece.c
 *		Core converts a piece's encoding and splits its rows into fields, and we make a batch of them.
 *
 * Its parser keeps nothing from row to row but the line number and the kind of line end.  So it can start
 * anew at each piece, in any process, and again if the piece must be read a second time.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "context.h"
#include "exchange/text/piece.h"

void
text_parser_restart(CopyFromState copy, TextPlace place, copy_data_source_cb source)
{
	copy->copy_src = COPY_CALLBACK;
	copy->data_source_cb = source;
	copy->raw_buf_index = copy->raw_buf_len = 0;
	copy->input_buf_index = copy->input_buf_len = 0;
	copy->raw_reached_eof = copy->input_reached_eof = copy->input_reached_error = false;
	copy->line_buf_valid = false;
	copy->cur_attname = copy->cur_attval = NULL;
	copy->cur_lineno = place.line;
	copy->eol_type = place.eol;
}

int
text_supply_piece(void *dest, int least, int most)
{
	TextPiece *unparsed = &fuse_context.text_copy->unparsed;
	int len = Min(most, unparsed->len);

	memcpy(dest, unparsed->data, len);
	unparsed->data += len;
	unparsed->len -= len;
	return len;
}

/*
 * Converts the next "count" rows, or fewer if they are large, and returns how many.  That is 0 if one has the
 * wrong number of fields, or if lines end in a bare carriage return, which the reader doesn't cut at.
 */
static int
convert_rows(FuseTextCopy *state, int count)
{
	CopyFromState copy = state->copy;
	int row = 0;

	while (row < count && (row == 0 || !fuse_feed_is_full(state->feed)))
	{
		char **fields;
		int nfields;

		CHECK_FOR_INTERRUPTS();
		if (!NextCopyFromRawFields(copy, &fields, &nfields) ||
			nfields != list_length(copy->attnumlist) || copy->eol_type == EOL_CR)
			return 0;
		state->feed->labels[row] = (int64) copy->cur_lineno;
		text_convert_row(state->converter, fields, row++);
	}
	copy->line_buf_valid = false;
	if (row > 0)
		text_convert_finish(state->converter, row);
	return row;
}

bool
text_load_piece(FuseTextCopy *state, TextReader *reader)
{
	FuseFeed *feed = state->feed;
	CopyFromState copy = state->copy;
	int headers = reader->place.line == 0 && copy->opts.header_line != COPY_HEADER_FALSE;
	TextPiece piece = text_reader_cut(reader, feed->max_rows);
	MemoryContext caller;
	int rows;

	if (piece.rows <= headers)
		return false;
	state->unparsed = piece;
	text_parser_restart(copy, reader->place, text_supply_piece);
	caller = fuse_feed_begin_batch(feed);
	rows = convert_rows(state, piece.rows - headers);
	if (rows > 0)
		rows = fuse_feed_add(feed, rows);
	MemoryContextSwitchTo(caller);
	if (rows == 0)
		return false;

	if (headers + rows < piece.rows)
		piece = text_reader_cut(reader, headers + rows);
	else if (state->unparsed.len > 0 || INPUT_BUF_BYTES(copy) > 0)
		elog(ERROR, "COPY was cut in the middle of a row");
	text_reader_pass(reader, &piece);

	/* In the first piece, core has only just learned how lines end, and thus how to count them. */
	Assert(reader->place.eol == EOL_UNKNOWN || reader->place.line == feed->labels[rows - 1]);
	reader->place.line = feed->labels[rows - 1];
	reader->place.eol = copy->eol_type;
	fuse_feed_count(feed, piece.len, rows);
	return true;
}
