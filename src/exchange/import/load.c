/*
 * load.c
 *		Gives the vectors of Parquet files to a load, with a crew if they are large and on the server.
 *
 * A vector that needs only a check goes on as it is, with its dictionary.  Others are converted to Datums: a
 * column at a time if those are passed by value, and otherwise a row at a time, until they fill the batch.
 *
 * A crew's tasks are the row groups of all files.  Each process reads every footer, and so knows the number
 * of each group and of its first row.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "context.h"
#include "exchange/crew.h"
#include "exchange/destination.h"
#include "exchange/import/file.h"
#include "exchange/import/load.h"

/* Fewer rows don't repay the setting up of a load. */
#define MIN_ROWS 1000

typedef struct Loading
{
	Import *import;
	FuseFeed *feed;
	ExprContext *econtext;
	uint64 counted_bytes; /* the progress when it was last shown */

	FuseCrew *crew;
	List *columns;
	List *options;
} Loading;

/* A column of some rows that is converted to Datums. */
typedef struct Conversion
{
	const ImportColumn *column;
	FuseVector vector;
	Datum *values;
	bool *isnull;
} Conversion;

/* ---- Batches ---- */

static FuseVector
slice_of(const FuseVector *whole, int first, int count)
{
	FuseVector slice = *whole;

	slice.count = count;
	if (slice.nulls != NULL)
		slice.nulls += first;
	if (slice.codes != NULL)
		slice.codes += first;
	else if (first > 0)
		slice.values = (const char *) slice.values + (Size) first * fuse_rep_width(slice.rep);
	return slice;
}

/* Gives the feed a column at once, or returns what is needed to convert it row by row. */
static Conversion *
convert_column(Loading *loading, const ImportColumn *column, int first, int count)
{
	FuseVector vector = slice_of(column->vector, first, count);
	Conversion *conversion;
	uint64 line = 0;

	if (import_keeps_vector(column->converter, &vector))
	{
		loading->feed->vectors[column->attr->attnum - 1] = vector;
		return NULL;
	}
	conversion = palloc(sizeof(Conversion));
	*conversion = (Conversion){column, vector, palloc(count * sizeof(Datum)), palloc0(count)};
	if (!column->attr->attbyval ||
		!import_convert_all(column->converter, &vector, &line, conversion->values))
		return conversion;
	fuse_feed_set_datums(loading->feed, column->attr->attnum, conversion->values,
						 vector.nulls ? (const bool *) vector.nulls : conversion->isnull, count);
	return NULL;
}

/* Converts "count" rows, or fewer if they are large, and returns how many. */
static int
convert_rows(Loading *loading, const List *conversions, int count)
{
	int row = 0;
	ListCell *cell;

	for (; row < count && (row == 0 || !fuse_feed_is_full(loading->feed)); row++)
	{
		CHECK_FOR_INTERRUPTS();
		foreach(cell, conversions)
		{
			Conversion *conversion = lfirst(cell);

			conversion->values[row] =
				import_convert(conversion->column->converter, &conversion->vector, row,
							   loading->econtext, &conversion->isnull[row]);
		}
	}
	foreach(cell, conversions)
	{
		Conversion *conversion = lfirst(cell);

		fuse_feed_set_datums(loading->feed, conversion->column->attr->attnum, conversion->values,
							 conversion->isnull, row);
	}
	return row;
}

/* Loads some rows from the due one on; false if the load declines them. */
static bool
load_slice(Loading *loading)
{
	Import *import = loading->import;
	FuseFeed *feed = loading->feed;
	int first = (int) (import->due_line - import->batch_line);
	int count = (int) Min(import->next_line - import->due_line, feed->max_rows);
	MemoryContext caller = fuse_feed_begin_batch(feed);
	List *conversions = NIL;

	ResetExprContext(loading->econtext);
	import->copy->cur_lineno = import->due_line;
	for (int i = 0; i < list_length(import->attnums); i++)
	{
		Conversion *conversion = convert_column(loading, &import->columns[i], first, count);

		if (conversion != NULL)
			conversions = lappend(conversions, conversion);
	}
	if (conversions != NIL)
		count = convert_rows(loading, conversions, count);
	for (int i = 0; i < count; i++)
		feed->labels[i] = (int64) import->due_line + i;
	count = fuse_feed_add(feed, count);
	MemoryContextSwitchTo(caller);

	import->due_line += count;
	fuse_feed_count(feed, import->copy->bytes_processed - loading->counted_bytes, count);
	loading->counted_bytes = import->copy->bytes_processed;
	return count > 0;
}

static bool
load_group(Loading *loading)
{
	Import *import = loading->import;

	while (import->due_line < import->next_line || import_next_batch(import))
	{
		if (!load_slice(loading))
			return false;
	}
	return true;
}

/* Moves to the start of a group, numbered from 0; false if there is none. */
static bool
skip_to_group(Import *import, uint64 group)
{
	while (import->groups <= group)
	{
		if (!import_next_group(import))
			return false;
	}
	return true;
}

/* ---- A crew ---- */

static void
load_claimed_groups(Loading *loading)
{
	uint64 task;

	while (fuse_crew_claim(loading->crew, &task) && skip_to_group(loading->import, task))
	{
		if (!load_group(loading))
			fuse_crew_refuse();
	}
	fuse_crew_complete(loading->crew);
}

static void
help_to_load(FuseCrew *crew, FuseFeed *feed, bool listed)
{
	Import import;
	Loading loading = {&import, feed, CreateStandaloneExprContext(), .crew = crew};
	ErrorContextCallback context = {error_context_stack, import_describe_position, &import};

	import_source_init(&import, feed->copy, import_files_restore(fuse_crew_space(crew)), listed);
	FUSE_WITH(import, &import, error_context_stack = &context; load_claimed_groups(&loading));
}

static int
supply_nothing(void *dest, int least, int most)
{
	return 0;
}

void
fuse_import_worker(dsm_segment *segment, shm_toc *toc)
{
	fuse_crew_serve(segment, toc, supply_nothing, help_to_load);
}

static FuseCrew *
create_crew(Import *import, FuseFeed *feed)
{
	bool is_one_group =
		list_length(import->files) == 1 && import->group_end > (uint64) import->file_rows;
	int workers = fuse_crew_workers(import->copy->rel, import_files_measure(import->files));
	StringInfoData files;
	FuseCrew *crew;

	if (workers == 0 || is_one_group)
		return NULL;
	initStringInfo(&files);
	import_files_share(import->files, &files);
	if ((crew = fuse_crew_create(feed, workers, files.len)) == NULL)
		return NULL;
	memcpy(fuse_crew_space(crew), files.data, files.len);
	fuse_crew_offer(crew, PG_UINT64_MAX, true);
	return crew;
}

/* ---- The leader ---- */

static void
load_groups(void *arg)
{
	Loading *loading = arg;

	if (loading->crew != NULL &&
		fuse_crew_launch(loading->crew, "fuse_import_worker", loading->columns, loading->options))
	{
		load_claimed_groups(loading);
		fuse_crew_finish(loading->crew);
		return;
	}
	while (load_group(loading) && import_next_group(loading->import))
		;
}

/* Leaves core the rows that were in work: the crew's unfinished groups, or else the rest of the batch. */
static void
return_to_failure(Import *import, FuseCrew *crew)
{
	import->column = NULL;
	import->reading = false;
	if (crew != NULL && fuse_crew_claimed(crew) > 0)
	{
		import_rewind(import);
		(void) skip_to_group(import, fuse_crew_first_unfinished(crew));
		import->last_group = fuse_crew_claimed(crew);
	}
	else
		import->group_end = import->next_line;
}

static FuseCopyWay
choose_way(Import *import)
{
	List *casts = NIL;

	for (int i = 0; i < list_length(import->attnums); i++)
		casts = list_concat(casts, import_possible_casts(import->columns[i].attr));
	return fuse_destination_way(import->copy, casts);
}

uint64
import_load(Import *import, List *columns, List *options)
{
	Loading loading = {import, .columns = columns, .options = options};
	FuseCopyWay way;

	if (!import_next_group(import) ||
		(list_length(import->files) == 1 && import->file_rows < MIN_ROWS) ||
		(way = choose_way(import)) == FUSE_COPY_BY_CORE)
		return 0;

	loading.feed = fuse_feed_create(import->copy);
	loading.econtext = CreateStandaloneExprContext();
	if (way == FUSE_COPY_IN_PARALLEL)
		loading.crew = create_crew(import, loading.feed);
	import->failure = fuse_feed_run(loading.feed, load_groups, &loading);
	if (import->failure != NULL)
		return_to_failure(import, loading.crew);
	if (loading.crew != NULL)
		fuse_crew_free(loading.crew);
	return loading.feed->inserted;
}
