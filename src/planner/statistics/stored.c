/*
 * stored.c
 *		Describes a column of a fuse table that has not been analyzed, from its manifests and blocks.
 *
 * The manifests count the NULLs and have the bounds, between which we take the values to be spread
 * evenly.  An integer column has no more values than its range.  Beyond that, the number of values
 * comes from a few batches at evenly spaced places:
 *
 * - If values recur from one batch to another, the rate at which they do tells how many there are
 *   (Chao's estimator).  If none does, the column is unique or the table is sorted by it, and the
 *   rest of the table is taken to add values at the rate of the batches.
 * - A batch's dictionary has the values of its whole row group, so the table has at least as many,
 *   and at most that many for each such group.
 *
 * The work is bounded, since it is done for each statement.  Object storage is never read.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "planner/statistics/internal.h"
#include "table/block/internal.h"
#include "table/read/size.h"
#include "table/read/version.h"

/* A table with fewer rows can't be planned very badly.  One with more entries takes too long. */
#define MIN_ROWS 1000
#define MAX_ENTRIES 256

#define SAMPLES 4
#define SLOTS (2 * SAMPLES * FUSE_BATCH_ROWS)
#define HISTOGRAM_BINS 100

/* A value that the samples have. */
typedef struct Slot
{
	uint32 hash;
	uint32 samples; /* a bit for each that has it; 0 in a free slot */
} Slot;

typedef struct Survey
{
	FuseTableVersion *version;
	Form_pg_attribute attr;
	FuseOrder order;
	double rows;

	/* Of the rows that statistics or samples describe. */
	double known_rows;
	double nulls;
	double min; /* above max if there are no bounds */
	double max;
	double unbounded_rows;

	Slot *slots;
	int samples;
	double sampled_rows; /* not NULL */
	int largest_dictionary;
	double dictionary_density; /* the most entries for each row of a group; 1 if one has none */
} Survey;

static void
widen(Survey *survey, double value)
{
	survey->min = Min(survey->min, value);
	survey->max = Max(survey->max, value);
}

static double
bound_value(const FuseColumnStats *stats, const FuseBound *bound)
{
	if (stats->order == FUSE_ORDER_FLOAT)
		return bound->real;
	return (double) bound->integer /
		   (stats->order == FUSE_ORDER_DECIMAL ? pow(10, stats->scale) : 1);
}

static void
add_statistics(Survey *survey, FuseBytes stored, double rows)
{
	FuseColumnStats stats;

	survey->rows += rows;
	if (!fuse_stats_find(stored, survey->attr->attnum, &stats) || stats.null_count < 0)
	{
		survey->unbounded_rows += rows;
		return;
	}
	survey->known_rows += (double) stats.row_count;
	survey->nulls += (double) stats.null_count;
	if (stats.has_min && stats.has_max && stats.order == survey->order &&
		stats.order != FUSE_ORDER_BYTES)
	{
		widen(survey, bound_value(&stats, &stats.min));
		widen(survey, bound_value(&stats, &stats.max));
	}
	else
		survey->unbounded_rows += (double) (stats.row_count - stats.null_count);
}

static void
read_manifests(Survey *survey)
{
	for (int i = 0; i < survey->version->nsegments; i++)
	{
		const FuseSegment *segment = survey->version->segments[i];

		if (segment->stats.len > 0)
			add_statistics(survey, segment->stats, (double) segment->entry.row_count);
		for (int j = 0; segment->stats.len == 0 && j < segment->entry.block_count; j++)
			add_statistics(survey, segment->blocks[j].stats, segment->blocks[j].row_count);
	}
}

/* ---- Sampling ---- */

/* Inline blocks have no statistics, so their bounds come from the samples. */
static void
widen_by_entry(Survey *survey, const FuseVector *vector, int entry)
{
	switch (vector->rep)
	{
		case FUSE_REP_INT32:
			widen(survey, ((const int32 *) vector->values)[entry]);
			break;
		case FUSE_REP_INT64:
			widen(survey, (double) ((const int64 *) vector->values)[entry]);
			break;
		case FUSE_REP_FLOAT4:
			widen(survey, ((const float4 *) vector->values)[entry]);
			break;
		case FUSE_REP_FLOAT8:
			widen(survey, ((const float8 *) vector->values)[entry]);
			break;
		case FUSE_REP_DECIMAL64:
			widen(survey,
				  (double) ((const int64 *) vector->values)[entry] / pow(10, vector->scale));
			break;
		default:
			break;
	}
}

static void
count_entry(Survey *survey, const FuseVector *vector, int entry)
{
	int width = fuse_rep_width(vector->rep);
	FuseBytes bytes = {(const char *) vector->values + (Size) entry * width, width};
	uint32 hash;
	uint32 i;

	if (vector->rep == FUSE_REP_BYTES)
		bytes = ((const FuseBytes *) vector->values)[entry];
	hash = hash_bytes((const unsigned char *) bytes.data, (int) Min(bytes.len, 256));
	for (i = hash % SLOTS; survey->slots[i].samples != 0 && survey->slots[i].hash != hash;)
		i = (i + 1) % SLOTS;
	survey->slots[i].hash = hash;
	survey->slots[i].samples |= 1U << survey->samples;
	survey->sampled_rows++;
}

static void
note_dictionary(Survey *survey, FuseBlockReader *reader, int32 row, const FuseVector *vector)
{
	int32 first_row;
	int32 group_rows;

	if (vector->codes == NULL || reader->block->format == FUSE_BLOCK_INLINE)
	{
		survey->dictionary_density = 1;
		return;
	}
	fuse_block_group(reader, fuse_block_group_of(reader, row), &first_row, &group_rows);
	survey->largest_dictionary = Max(survey->largest_dictionary, vector->dictionary_size);
	survey->dictionary_density =
		Max(survey->dictionary_density, (double) vector->dictionary_size / group_rows);
}

static void
sample_batch(Survey *survey, const FuseBlock *block, int32 first_row)
{
	FuseBlockReader *reader = fuse_block_open(survey->version->rel, block);
	int count = Min(block->row_count - first_row, FUSE_BATCH_ROWS);
	bool is_inline = block->format == FUSE_BLOCK_INLINE;
	FuseVector vector;

	fuse_block_read(reader, survey->attr->attnum, first_row, count, NULL, &vector);
	for (int i = 0; i < count; i++)
	{
		int entry = vector.codes != NULL ? (int) vector.codes[i] : i;
		bool is_null = vector.nulls != NULL && vector.nulls[i];

		survey->known_rows += is_inline;
		survey->nulls += is_inline && is_null;
		if (is_null)
			continue;
		count_entry(survey, &vector, entry);
		if (is_inline)
			widen_by_entry(survey, &vector, entry);
	}
	note_dictionary(survey, reader, first_row, &vector);
	survey->samples++;
	fuse_block_close(reader);
}

/* Samples the batches of the first row, the last, and evenly spaced ones between. */
static void
sample_blocks(Survey *survey)
{
	int64 passed = 0;
	int next = 0;

	survey->slots = palloc0(SLOTS * sizeof(Slot));
	for (int i = 0; i < survey->version->nsegments; i++)
	{
		const FuseSegment *segment = survey->version->segments[i];

		for (int j = 0; j < segment->entry.block_count; j++)
		{
			const FuseBlock *block = &segment->blocks[j];
			int32 latest = -1;

			for (; next < SAMPLES; next++)
			{
				int64 row = ((int64) survey->rows - 1) * next / (SAMPLES - 1) - passed;
				int32 first_row = (int32) (row - row % FUSE_BATCH_ROWS);

				if (row >= block->row_count)
					break;
				if (first_row != latest && (block->format == FUSE_BLOCK_INLINE ||
											block->address.store != FUSE_STORE_OBJECT))
					sample_batch(survey, block, first_row);
				latest = first_row;
			}
			passed += block->row_count;
		}
	}
}

static double
extrapolate_samples(const Survey *survey, double rows)
{
	double counts[SAMPLES + 1] = {0}; /* of the values that are in so many samples */
	double seen;
	double distinct;

	Assert(survey->slots != NULL);
	for (int i = 0; i < SLOTS; i++)
		counts[pg_number_of_ones[survey->slots[i].samples]]++;
	seen = SLOTS - counts[0];
	distinct = rows * Min(seen / survey->sampled_rows, survey->dictionary_density);
	if (seen > counts[1])
		distinct = Min(distinct, seen + counts[1] * counts[1] / (2 * Max(counts[2], 1)) *
											(survey->samples - 1) / survey->samples);
	return Max(distinct, Max(seen, survey->largest_dictionary));
}

/* ---- The summary ---- */

/* Whether there are bounds for nearly all rows, with no infinity or the like among them. */
static bool
has_bounds(const Survey *survey)
{
	double limit = survey->order != FUSE_ORDER_INTEGER	   ? 1e30
				   : survey->attr->attlen == sizeof(int64) ? 9e18
														   : PG_INT32_MAX;

	return survey->min <= survey->max && survey->min > -limit && survey->max < limit &&
		   (survey->samples > 1 || survey->unbounded_rows <= survey->rows / 10);
}

static Datum
make_datum(const Survey *survey, double value)
{
	int length = survey->attr->attlen;

	if (survey->order == FUSE_ORDER_DECIMAL)
		return DirectFunctionCall1(float8_numeric, Float8GetDatum(value));
	if (survey->order == FUSE_ORDER_FLOAT)
		return length == sizeof(float4) ? Float4GetDatum((float4) value) : Float8GetDatum(value);
	return length == sizeof(int64) ? Int64GetDatum((int64) rint(value))
								   : Int32GetDatum((int32) rint(value));
}

static void
make_histogram(const Survey *survey, ColumnSummary *summary)
{
	Form_pg_attribute attr = survey->attr;
	Oid type = getBaseType(attr->atttypid);
	Datum bounds[HISTOGRAM_BINS + 1];

	for (int i = 0; i <= HISTOGRAM_BINS; i++)
		bounds[i] =
			make_datum(survey, survey->min + (survey->max - survey->min) * i / HISTOGRAM_BINS);
	summary->histogram = construct_array(bounds, lengthof(bounds), type, attr->attlen,
										 attr->attbyval, attr->attalign);
	summary->less = lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
}

static void
summarize(const Survey *survey, ColumnSummary *summary)
{
	double rows;

	summary->null_fraction = survey->nulls / survey->known_rows;
	rows = survey->rows * (1 - summary->null_fraction);
	if (survey->sampled_rows > 0)
		summary->distinct = extrapolate_samples(survey, rows);
	if (!has_bounds(survey))
		return;
	if (survey->order == FUSE_ORDER_INTEGER)
		summary->distinct =
			Min(survey->sampled_rows > 0 ? summary->distinct : rows, survey->max - survey->min + 1);
	if (survey->attr->attlen != sizeof(bool))
		make_histogram(survey, summary);
}

bool
fuse_summarize_stored(Oid relid, AttrNumber attnum, bool sample, ColumnSummary *summary)
{
	Relation rel = table_open(relid, NoLock);
	FuseTableSize size = fuse_table_estimate(rel);
	Survey survey = {.min = INFINITY, .max = -INFINITY};

	if (size.rows >= MIN_ROWS && size.entries <= MAX_ENTRIES && ActiveSnapshotSet())
	{
		survey.version = fuse_version_open_latest(rel, GetActiveSnapshot());
		survey.attr = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		survey.order = fuse_column_type(survey.attr->atttypid)->order;
		read_manifests(&survey);
		if (sample && survey.rows > 0)
			sample_blocks(&survey);
		if (survey.known_rows > 0)
			summarize(&survey, summary);
		if (survey.slots != NULL)
			pfree(survey.slots);
		fuse_version_close(survey.version);
	}
	table_close(rel, NoLock);
	return survey.known_rows > 0;
}
