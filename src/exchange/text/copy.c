/*
 * copy.c
 *		COPY FROM in CSV or text format loads as many rows as it can, and has core insert the rest.
 *
 * Core opens the input, and we read it.  The load takes pieces from the start until the input ends or a row
 * needs core.  It then ends, and a single call of CopyFrom() goes on from that row.  For a small input that is
 * the first, and for a large one there is usually none left.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog/citus.h"
#include "catalog/schema.h"
#include "context.h"
#include "exchange/channel.h"
#include "exchange/destination.h"
#include "exchange/text/copy.h"
#include "exchange/text/parallel.h"

/* Fewer bytes don't repay the setting up of a load. */
#define MIN_BYTES (128 * 1024)

/* ---- Which statements ---- */

/* Any other option, such as ON_ERROR or DEFAULT, changes what core does with the fields. */
static bool
is_about_splitting(DefElem *option)
{
	static const char *const names[] = {"delimiter", "null",	   "header",		 "quote",
										"escape",	 "force_null", "force_not_null", "encoding"};

	if (strcmp(option->defname, "format") == 0)
		return strcmp(defGetString(option), "csv") == 0 ||
			   strcmp(defGetString(option), "text") == 0;
	if (strcmp(option->defname, "freeze") == 0)
		return option->arg != NULL && IsA(option->arg, Integer) && intVal(option->arg) == 0;
	for (int i = 0; i < lengthof(names); i++)
	{
		if (strcmp(option->defname, names[i]) == 0)
			return true;
	}
	return false;
}

static bool
may_be_loaded(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return kind == RELKIND_PARTITIONED_TABLE ||
		   (kind == RELKIND_RELATION && fuse_is_table_oid(relid));
}

/* Core refuses a user who lacks the role, in the words of its version. */
bool
fuse_text_copy_suits(const CopyStmt *stmt)
{
	Relation rel;
	bool suits;
	ListCell *cell;

	if (stmt->whereClause != NULL || RecoveryInProgress() ||
		(stmt->filename != NULL &&
		 !has_privs_of_role(GetUserId(), fuse_channel_role(true, stmt->is_program))) ||
		!may_be_loaded(RangeVarGetRelid(stmt->relation, NoLock, true)))
		return false;
	foreach(cell, stmt->options)
	{
		if (!is_about_splitting(lfirst_node(DefElem, cell)))
			return false;
	}

	rel = table_openrv(stmt->relation, RowExclusiveLock);
	suits = may_be_loaded(RelationGetRelid(rel)) && fuse_load_suits(rel) &&
			!fuse_is_distributed(RelationGetRelid(rel));
	table_close(rel, NoLock);
	return suits;
}

/* ---- Running one ---- */

/* The leader loads the first piece, which has the header and shows how lines end. */
static void
load_pieces(void *arg)
{
	FuseTextCopy *state = arg;

	if (text_load_piece(state, &state->reader) &&
		(state->crew == NULL || !text_load_in_parallel(state)))
	{
		while (text_load_piece(state, &state->reader))
			;
	}

	/* Don't index rows that the client has withdrawn. */
	if (text_reader_ahead(&state->reader) == 0)
		text_input_check(&state->input);
}

/* Leaves the reader at the first row for core. */
static void
load_rows(FuseTextCopy *state, FuseCopyWay way)
{
	TextReader *reader = &state->reader;

	state->feed = fuse_feed_create(state->copy);
	state->converter = text_converter_create(state->feed);
	if (way == FUSE_COPY_IN_PARALLEL)
		state->crew = text_crew_create(state);
	state->failure = fuse_feed_run(state->feed, load_pieces, state);
	if (state->failure == NULL)
		return;
	reader->end = reader->place.offset + text_reader_ahead(reader);
	if (state->crew != NULL)
		text_rewind_to_unfinished(state);
}

/* CopyFrom()'s input. */
static int
supply_rest(void *dest, int least, int most)
{
	FuseTextCopy *state = fuse_context.text_copy;
	int len = text_reader_take(&state->reader, dest, most);

	if (len == 0 && state->failure != NULL)
		ReThrowError(state->failure);
	return len;
}

static uint64
insert_rows(FuseTextCopy *state)
{
	CopyFromState copy = state->copy;
	MemoryContext caller = MemoryContextSwitchTo(copy->copycontext);
	TextReader *reader = &state->reader;
	FuseCopyWay way = FUSE_COPY_BY_CORE;
	uint64 rows;

	text_reader_init(reader, &state->input, copy);
	if (text_reader_fill(reader, MIN_BYTES))
		way = fuse_destination_way(copy, NIL);
	if (way != FUSE_COPY_BY_CORE)
		load_rows(state, way);

	text_parser_restart(copy, reader->place, supply_rest);
	copy->bytes_processed = reader->place.offset;
	if (state->failure == NULL)
		text_input_hand_back(&state->input, copy, reader->buffer.data + reader->buffer.cursor,
							 text_reader_ahead(reader));
	MemoryContextSwitchTo(caller);
	rows = CopyFrom(copy);
	if (state->failure != NULL)
		ReThrowError(state->failure);
	if (state->crew != NULL)
		fuse_crew_free(state->crew);
	return rows + (state->feed != NULL ? state->feed->inserted : 0);
}

uint64
fuse_text_copy(ParseState *pstate, const CopyStmt *stmt)
{
	Relation rel = table_openrv(stmt->relation, RowExclusiveLock);
	FuseTextCopy state = {.stmt = stmt};
	volatile uint64 rows = 0;

	(void) fuse_destination_check(pstate, stmt, rel);
	state.copy = BeginCopyFrom(pstate, rel, NULL, stmt->filename, stmt->is_program, NULL,
							   stmt->attlist, stmt->options);
	text_input_init(&state.input, state.copy);
	if (state.copy->attnumlist == NIL || !text_can_be_cut(state.copy) ||
		(state.input.fd >= 0 && state.input.file.st_size < MIN_BYTES))
		rows = CopyFrom(state.copy);
	else
		FUSE_WITH(text_copy, &state, rows = insert_rows(&state));
	EndCopyFrom(state.copy);
	table_close(rel, NoLock);
	return rows;
}
