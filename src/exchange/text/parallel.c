/*
 * parallel.c
 *		The leader cuts the input into chunks of whole rows, and every process loads some of them.
 *
 * Only by reading from the start can one tell a quoted newline from the end of a row, or know a line's number.
 * That is far less work than loading, so the leader keeps a few chunks ready, and loads one when it has them.
 *
 * A file's chunks are large, so that neighbouring rows stay together and pruning still works.  They shrink
 * toward its end, so that all processes finish at once.  A stream's must fit its ring.
 */
#include "postgres.h"

#include <fcntl.h>

#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "storage/fd.h"

#include "context.h"
#include "exchange/channel.h"
#include "exchange/text/parallel.h"

#define MAX_CHUNK_BYTES (32 * 1024 * 1024)

/* The chunks from the first unfinished one on. */
#define MAX_CHUNKS 256

/* A chunk may run over by a piece, and the reader is two more ahead. */
#define RING_WINDOW (TEXT_RING_BYTES - 3 * TEXT_PIECE_BYTES)

typedef struct Chunk
{
	TextPlace start;
	uint64 end;
} Chunk;

/* The crew's shared space. */
typedef struct Agenda
{
	int processes;
	uint64 cut; /* chunks so far; only the leader uses it */
	Chunk chunks[MAX_CHUNKS];

	bool is_file;
	struct stat file;
	char data[FLEXIBLE_ARRAY_MEMBER]; /* the file's name, or the stream's ring */
} Agenda;

static Chunk *
chunk_of(Agenda *agenda, uint64 task)
{
	return &agenda->chunks[task % MAX_CHUNKS];
}

/* Loads the next chunk; false if there is none. */
static bool
load_chunk(FuseTextCopy *state, TextReader *reader)
{
	Agenda *agenda = fuse_crew_space(state->crew);
	uint64 task;

	if (!fuse_crew_claim(state->crew, &task))
		return false;
	text_reader_seek(reader, chunk_of(agenda, task)->start, chunk_of(agenda, task)->end);
	while (reader->place.offset < reader->end)
	{
		if (text_load_piece(state, reader))
			continue;
		if (agenda->is_file && text_reader_cut(reader, 1).rows == 0)
			fuse_channel_report_change(agenda->data);
		fuse_crew_refuse();
	}
	fuse_crew_complete(state->crew);
	return true;
}

/* ---- The leader ---- */

/* A stream that is still going at the threshold may be of any size. */
static uint64
expected_bytes(FuseTextCopy *state)
{
	if (state->input.fd >= 0)
		return state->input.file.st_size;
	return text_reader_fill(&state->reader,
							(int) Min(fuse_crew_threshold(), TEXT_RING_BYTES / 2 - 2))
			   ? PG_UINT64_MAX
			   : 0;
}

FuseCrew *
text_crew_create(FuseTextCopy *state)
{
	Relation rel = state->copy->rel;
	const char *name = state->input.fd >= 0 ? state->copy->filename : NULL;
	int workers = fuse_crew_workers(rel, PG_UINT64_MAX) > 0
					  ? fuse_crew_workers(rel, expected_bytes(state))
					  : 0;
	Size data = name != NULL ? strlen(name) + 1 : TEXT_RING_BYTES;
	FuseCrew *crew = fuse_crew_create(state->feed, workers, offsetof(Agenda, data) + data);
	Agenda *agenda;

	if (crew == NULL)
		return NULL;
	agenda = fuse_crew_space(crew);
	agenda->processes = workers + 1;
	agenda->cut = 0;
	agenda->is_file = name != NULL;
	agenda->file = state->input.file;
	if (name != NULL)
		memcpy(agenda->data, name, data);
	return crew;
}

static uint64
chunk_bytes(const Agenda *agenda, uint64 offset)
{
	uint64 left = Max((uint64) agenda->file.st_size, offset) - offset;
	uint64 parts = (uint64) 2 * agenda->processes;

	if (!agenda->is_file)
		return Min(RING_WINDOW / parts, fuse_crew_threshold() / 4);
	return Min(Max(left / parts, fuse_crew_threshold() / 8), MAX_CHUNK_BYTES);
}

/* Whether another chunk would overwrite nothing from the first unfinished one on. */
static bool
has_room(const FuseTextCopy *state, Agenda *agenda, uint64 first)
{
	uint64 offset = state->reader.place.offset;

	if (first == agenda->cut)
		return true;
	return agenda->cut - first < MAX_CHUNKS &&
		   (agenda->is_file ||
			offset + chunk_bytes(agenda, offset) - chunk_of(agenda, first)->start.offset <=
				RING_WINDOW);
}

/* Offers another chunk; false if none will follow. */
static bool
cut_chunk(FuseTextCopy *state, Agenda *agenda)
{
	TextReader *reader = &state->reader;
	TextPlace start = reader->place;
	uint64 end = start.offset + chunk_bytes(agenda, start.offset);
	TextPiece piece;

	do
	{
		piece = text_reader_cut(reader, FUSE_BATCH_ROWS);
		text_reader_pass(reader, &piece);
	} while (piece.rows > 0 && reader->place.offset < end);

	if (reader->place.offset > start.offset)
		*chunk_of(agenda, agenda->cut++) = (Chunk){start, reader->place.offset};
	fuse_crew_offer(state->crew, agenda->cut, piece.rows == 0);
	return piece.rows > 0;
}

/* A worker's client encoding is the database's, so it must be told that of the input. */
static List *
options_for_workers(const FuseTextCopy *state)
{
	char *encoding = pstrdup(pg_encoding_to_char(state->copy->file_encoding));
	List *options = list_make1(makeDefElem("encoding", (Node *) makeString(encoding), -1));
	ListCell *cell;

	foreach(cell, state->stmt->options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, "encoding") != 0)
			options = lappend(options, lfirst(cell));
	}
	return options;
}

bool
text_load_in_parallel(FuseTextCopy *state)
{
	FuseCrew *crew = state->crew;
	Agenda *agenda = fuse_crew_space(crew);
	const StringInfoData *ahead = &state->reader.buffer;
	TextReader reader;

	if (!fuse_crew_launch(crew, "fuse_text_copy_worker", state->stmt->attlist,
						  options_for_workers(state)))
		return false;
	if (!agenda->is_file)
	{
		state->input.ring = agenda->data;
		text_input_keep(&state->input, state->reader.place.offset, ahead->data + ahead->cursor,
						text_reader_ahead(&state->reader));
	}

	text_reader_init(&reader, &state->input, state->copy);
	for (bool has_more = true; has_more;)
	{
		uint64 first = fuse_crew_first_unfinished(crew);
		uint64 ready = agenda->cut - fuse_crew_claimed(crew);

		if (ready < (uint64) agenda->processes + 1 && has_room(state, agenda, first))
		{
			has_more = cut_chunk(state, agenda);
			fuse_feed_count(state->feed, 0, 0);
		}
		else if (!load_chunk(state, &reader))
			fuse_crew_await(crew, first);
	}
	text_input_check(&state->input);
	while (load_chunk(state, &reader))
		;
	fuse_crew_finish(crew);
	pfree(reader.buffer.data);
	return true;
}

void
text_rewind_to_unfinished(FuseTextCopy *state)
{
	Agenda *agenda = fuse_crew_space(state->crew);
	uint64 first = fuse_crew_first_unfinished(state->crew);

	if (first < agenda->cut)
		text_reader_seek(&state->reader, chunk_of(agenda, first)->start, state->reader.end);
}

/* ---- A worker ---- */

/* False if the name no longer leads to the file that the leader has open. */
static bool
open_file(TextInput *input, const Agenda *agenda)
{
	/* NOLINTNEXTLINE(misc-redundant-expression): two of the flags are 0 on Unix */
	input->fd = OpenTransientFile(agenda->data, O_RDONLY | O_NONBLOCK | PG_BINARY);
	return input->fd >= 0 && fstat(input->fd, &input->file) == 0 &&
		   input->file.st_dev == agenda->file.st_dev && input->file.st_ino == agenda->file.st_ino;
}

static void
load_chunks(FuseCrew *crew, FuseFeed *feed, bool listed)
{
	Agenda *agenda = fuse_crew_space(crew);
	FuseTextCopy state = {.copy = feed->copy,
						  .input = {.fd = -1, .ring = agenda->data, .received = TEXT_NO_END},
						  .feed = feed,
						  .converter = text_converter_create(feed),
						  .crew = crew};

	text_reader_init(&state.reader, &state.input, state.copy);
	if (!agenda->is_file || open_file(&state.input, agenda))
		FUSE_WITH(text_copy, &state, while (load_chunk(&state, &state.reader)));
	if (state.input.fd >= 0)
		CloseTransientFile(state.input.fd);
}

void
fuse_text_copy_worker(dsm_segment *segment, shm_toc *toc)
{
	fuse_crew_serve(segment, toc, text_supply_piece, load_chunks);
}
