/*
 * percentile.c
 *		A percentile is the value at some rank, which quickselect finds without sorting the rest.
 *
 * Each value becomes a key: an int64 that sorts as the value does.  The keys that are in memory are
 * called the window.  If a group's keys don't fit in work_mem, we count them by ranges, keep the range
 * that has the wanted rank, and repeat that until its keys fit.
 */
#include "postgres.h"

#include <math.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/aggregate/function/percentile.h"
#include "rows/region.h"
#include "vector/column.h"
#include "vector/decimal.h"
#include "vector/type.h"

#define RANGE_BITS 12
#define INSERTION_SORT_KEYS 12

/* For more fractions than this, sorting beats selecting each. */
#define FEW_FRACTIONS 8

typedef enum Kind
{
	KIND_DISCRETE,
	KIND_CONTINUOUS,
	KIND_MODE
} Kind;

struct FusePercentiles
{
	Kind kind;
	bool takes_array;
	const FuseRowType *type;
	FuseOrder order;
	int64 flip; /* all ones for DESC */
	pg_prng_state random;
	MemoryContext context;
	int64 *run; /* the keys of one run of the log */

	/* The group. */
	FuseLogReader start;
	int scale; /* of numerics; -1 until there is one */
	int64 count;
	int64 least;
	int64 greatest;

	/* The window: the keys with "size" consecutive ranks, from "first" on. */
	FuseRegion window;
	int64 capacity;
	int64 first;
	int64 size;
	int64 settled; /* a place that has the key of its rank, and divides the others; or -1 */
	bool is_sorted;
};

/* ---- Keys ---- */

/* Maps the bits of a float to its key, and back.  The key of -0 is -1, next to that of 0. */
static inline int64
mirror(int64 bits)
{
	return bits < 0 ? bits ^ PG_INT64_MAX : bits;
}

static inline int64
float_key(float8 value)
{
	int64 bits;

	memcpy(&bits, &value, sizeof(bits));
	return isnan(value) ? PG_INT64_MAX : mirror(bits);
}

static inline float8
key_float(int64 key)
{
	int64 bits = mirror(key);
	float8 value;

	memcpy(&value, &bits, sizeof(value));
	return key == PG_INT64_MAX ? get_float8_nan() : value;
}

/* Reads a run of cells of fixed width, and returns their number.  The last two are constants. */
static pg_attribute_always_inline int
read_numbers(FuseBytes rows, int64 flip, int64 *keys, int width, bool is_float)
{
	int count = 0;

	for (const char *cell = rows.data; cell < rows.data + rows.len;)
	{
		union
		{
			uint8 boolean;
			int32 narrow;
			int64 wide;
			float4 real;
			float8 number;
		} value;

		if (unlikely(*cell++ == FUSE_CELL_NULL))
			continue;
		memcpy(&value, cell, width);
		cell += width;
		if (is_float)
			keys[count++] = flip ^ float_key(width == sizeof(float4) ? value.real : value.number);
		else if (width == sizeof(uint8))
			keys[count++] = flip ^ value.boolean;
		else
			keys[count++] = flip ^ (width == sizeof(int32) ? value.narrow : value.wide);
	}
	return count;
}

/* The same for numerics; -1 unless all are of one scale and fit a key. */
static int
read_decimals(FusePercentiles *p, FuseBytes rows)
{
	int count = 0;

	for (const char *cell = rows.data; cell < rows.data + rows.len;)
	{
		uint8 tag = (uint8) *cell;
		int64 key;
		int128 wide;
		int scale;

		if (likely(fuse_cell_is_decimal(tag)))
		{
			memcpy(&key, cell + 1, sizeof(key));
			scale = fuse_cell_scale(tag);
			cell += 1 + sizeof(key);
		}
		else if (tag == FUSE_CELL_NULL)
		{
			cell++;
			continue;
		}
		else if (tag == FUSE_CELL_LONG ||
				 !fuse_decimal_from_numeric(fuse_varlena_payload(PointerGetDatum(cell)), &wide,
											&scale) ||
				 (key = (int64) wide) != wide)
			return -1;
		else
			cell += VARSIZE_SHORT(cell);

		if (unlikely(scale != p->scale) && p->scale >= 0)
			return -1;
		p->scale = scale;
		p->run[count++] = p->flip ^ key;
	}
	return count;
}

/* Puts the keys of a run in p->run, and returns their number; -1 if they can't be had. */
static int
read_keys(FusePercentiles *p, FuseBytes rows)
{
	int width = p->type->cells->width;

	if (p->order == FUSE_ORDER_DECIMAL)
		return read_decimals(p, rows);
	if (p->order == FUSE_ORDER_FLOAT)
		return width == sizeof(float4) ? read_numbers(rows, p->flip, p->run, sizeof(float4), true)
									   : read_numbers(rows, p->flip, p->run, sizeof(float8), true);
	if (width == sizeof(uint8))
		return read_numbers(rows, p->flip, p->run, sizeof(uint8), false);
	return width == sizeof(int32) ? read_numbers(rows, p->flip, p->run, sizeof(int32), false)
								  : read_numbers(rows, p->flip, p->run, sizeof(int64), false);
}

static Datum
key_datum(const FusePercentiles *p, int64 key)
{
	int width = p->type->cells->width;

	key ^= p->flip;
	if (p->order == FUSE_ORDER_DECIMAL)
		return fuse_decimal_to_numeric(key, p->scale);
	if (p->order != FUSE_ORDER_FLOAT)
		return Int64GetDatum(key);
	return width == sizeof(float4) ? Float4GetDatum((float4) key_float(key))
								   : Float8GetDatum(key_float(key));
}

/* ---- Selecting and sorting ---- */

/* Moves the keys below a bound, or not above it, to the front.  Returns where the others begin. */
static pg_attribute_always_inline int64
partition(int64 *keys, int64 start, int64 end, int64 bound, bool or_equal)
{
	for (int64 i = start; i < end; i++)
	{
		int64 key = keys[i];

		keys[i] = keys[start];
		keys[start] = key;
		start += or_equal ? key <= bound : key < bound;
	}
	return start;
}

/*
 * Divides some keys around the median of a random three, into those before *below and those from
 * *above on.  Any in between are equal.  Both parts are smaller than the whole.
 */
static void
divide(FusePercentiles *p, int64 *keys, int64 start, int64 end, int64 *below, int64 *above)
{
	int64 a = keys[pg_prng_uint64_range(&p->random, start, end - 1)];
	int64 b = keys[pg_prng_uint64_range(&p->random, start, end - 1)];
	int64 c = keys[pg_prng_uint64_range(&p->random, start, end - 1)];
	int64 pivot = Max(Min(a, b), Min(Max(a, b), c));

	CHECK_FOR_INTERRUPTS();
	*below = *above = partition(keys, start, end, pivot, false);
	if (*below == start)
		*above = partition(keys, start, end, pivot, true);
}

static void
sort_keys(FusePercentiles *p, int64 *keys, int64 start, int64 end)
{
	check_stack_depth();
	while (end - start > INSERTION_SORT_KEYS)
	{
		int64 below;
		int64 above;

		divide(p, keys, start, end, &below, &above);
		sort_keys(p, keys, start, below);
		start = above;
	}
	for (int64 i = start + 1; i < end; i++)
	{
		int64 key = keys[i];
		int64 place = i;

		for (; place > start && keys[place - 1] > key; place--)
			keys[place] = keys[place - 1];
		keys[place] = key;
	}
}

static void
bring_least_forward(int64 *keys, int64 start, int64 end)
{
	int64 first = keys[start];
	int64 least = first;
	int64 place = start;

	for (int64 i = start; i < end; i++)
		least = Min(least, keys[i]);
	while (keys[place] != least)
		place++;
	keys[place] = first;
	keys[start] = least;
}

/* Gives a place in the window the key that sorting would, with none greater before it. */
static void
settle(FusePercentiles *p, int64 place)
{
	int64 *keys = (int64 *) p->window.data;
	int64 start = place > p->settled ? p->settled + 1 : 0;
	int64 end = place > p->settled ? p->size : p->settled;

	p->settled = place;
	if (place == start)
	{
		bring_least_forward(keys, start, end);
		return;
	}
	while (end - start > INSERTION_SORT_KEYS)
	{
		int64 below;
		int64 above;

		divide(p, keys, start, end, &below, &above);
		if (place < below)
			end = below;
		else if (place >= above)
			start = above;
		else
			return;
	}
	sort_keys(p, keys, start, end);
}

/* ---- The window ---- */

static void
empty_window(FusePercentiles *p, int64 first)
{
	p->first = first;
	p->size = 0;
	p->settled = -1;
	p->is_sorted = false;
}

static int64 *
window_end(FusePercentiles *p, int more)
{
	return (int64 *) fuse_region_reserve(&p->window, p->context, p->size * sizeof(int64),
										 more * sizeof(int64)) +
		   p->size;
}

/* Counts the group's keys, and loads them if they all fit.  False if they can't be had. */
static bool
survey(FusePercentiles *p)
{
	FuseLogReader reader = p->start;
	int64 least = PG_INT64_MAX;
	int64 greatest = PG_INT64_MIN;
	FuseBytes rows;

	p->scale = -1;
	p->count = 0;
	empty_window(p, 0);
	while (fuse_log_read(&reader, &rows))
	{
		int count = read_keys(p, rows);

		if (count < 0)
			return false;
		for (int i = 0; i < count; i++)
		{
			least = Min(least, p->run[i]);
			greatest = Max(greatest, p->run[i]);
		}
		p->count += count;
		if (p->count <= p->capacity && count > 0)
			memcpy(window_end(p, count), p->run, count * sizeof(int64));
		p->size = p->count <= p->capacity ? p->count : 0;
	}
	p->least = least;
	p->greatest = greatest;
	return true;
}

/* Keys from "low" to "low" + "span", of which there are "count", after "before" lesser ones. */
typedef struct Range
{
	int64 low;
	uint64 span;
	int64 before;
	int64 count;
} Range;

/* The part of a range that has a rank. */
static Range
narrow(FusePercentiles *p, Range range, int64 rank)
{
	int shift = Max(pg_leftmost_one_pos64(range.span) + 1 - RANGE_BITS, 0);
	int64 *counts = palloc0(sizeof(int64) << RANGE_BITS);
	FuseLogReader reader = p->start;
	FuseBytes rows;
	uint64 part = 0;

	while (fuse_log_read(&reader, &rows))
	{
		for (int i = 0, count = read_keys(p, rows); i < count; i++)
		{
			uint64 distance = (uint64) p->run[i] - (uint64) range.low;

			if (distance <= range.span)
				counts[distance >> shift]++;
		}
	}
	for (; range.before + counts[part] <= rank; part++)
		range.before += counts[part];
	range.low = (int64) ((uint64) range.low + (part << shift));
	range.span = Min(range.span - (part << shift), ((uint64) 1 << shift) - 1);
	range.count = counts[part];
	pfree(counts);
	return range;
}

static void
load_range(FusePercentiles *p, Range range)
{
	FuseLogReader reader = p->start;
	FuseBytes rows;

	empty_window(p, range.before);
	while (fuse_log_read(&reader, &rows))
	{
		int count = read_keys(p, rows);
		int64 *keys = window_end(p, count);
		int kept = 0;

		for (int i = 0; i < count; i++)
		{
			keys[kept] = p->run[i];
			kept += (uint64) p->run[i] - (uint64) range.low <= range.span;
		}
		p->size += kept;
	}
}

/* The key with so many before it. */
static int64
key_at(FusePercentiles *p, int64 rank)
{
	Assert(rank >= 0 && rank < p->count);
	if (rank < p->first || rank >= p->first + p->size)
	{
		Range range = {p->least, (uint64) p->greatest - (uint64) p->least, 0, p->count};

		while (range.span > 0 && range.count > p->capacity)
			range = narrow(p, range, rank);
		if (range.span == 0)
			return range.low;
		load_range(p, range);
	}
	if (!p->is_sorted && rank - p->first != p->settled)
		settle(p, rank - p->first);
	return ((const int64 *) p->window.data)[rank - p->first];
}

/* Sorts all keys.  False if they don't fit. */
static bool
sort_window(FusePercentiles *p)
{
	p->is_sorted = p->size == p->count;
	sort_keys(p, (int64 *) p->window.data, 0, p->size);
	return p->is_sorted;
}

/* ---- Results ---- */

static inline bool
is_fraction(Datum fraction)
{
	return DatumGetFloat8(fraction) >= 0 && DatumGetFloat8(fraction) <= 1;
}

static Datum
percentile(FusePercentiles *p, float8 fraction)
{
	float8 position = fraction * (float8) (p->count - 1);
	float8 low;
	float8 high;

	if (p->kind == KIND_DISCRETE)
		return key_datum(p, key_at(p, Max((int64) ceil(fraction * (float8) p->count), 1) - 1));
	low = key_float(p->flip ^ key_at(p, (int64) floor(position)));
	if (floor(position) == position)
		return Float8GetDatum(low);
	high = key_float(p->flip ^ key_at(p, (int64) ceil(position)));
	return Float8GetDatum(low + (position - floor(position)) * (high - low));
}

static bool
compute_array(FusePercentiles *p, ArrayType *fractions, MemoryContext context, Datum *result)
{
	Form_pg_attribute attr = p->type->cells->attr;
	Datum *values;
	bool *isnull;
	int count;
	MemoryContext caller;

	deconstruct_array(fractions, FLOAT8OID, sizeof(float8), true, TYPALIGN_DOUBLE, &values, &isnull,
					  &count);
	if (count > FEW_FRACTIONS && !sort_window(p))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (isnull[i])
			continue;
		if (!is_fraction(values[i]))
			return false;
		values[i] = percentile(p, DatumGetFloat8(values[i]));
	}
	caller = MemoryContextSwitchTo(context);
	*result = PointerGetDatum(construct_md_array(
		values, isnull, ARR_NDIM(fractions), ARR_DIMS(fractions), ARR_LBOUND(fractions),
		attr->atttypid, attr->attlen, attr->attbyval, attr->attalign));
	MemoryContextSwitchTo(caller);
	return true;
}

/* The first of the commonest keys in the sorted window.  The two zeros of floats are equal. */
static int64
commonest_key(const FusePercentiles *p)
{
	const int64 *keys = (const int64 *) p->window.data;
	int64 best = 0;
	int64 most = 0;

	for (int64 start = 0, end; start < p->size; start = end)
	{
		int64 last = p->order == FUSE_ORDER_FLOAT && keys[start] == -1 ? 0 : keys[start];

		for (end = start + 1; end < p->size && keys[end] <= last;)
			end++;
		best = end - start > most ? keys[start] : best;
		most = Max(most, end - start);
	}
	return best;
}

bool
fuse_percentiles_compute(FusePercentiles *p, const FuseLogReader *reader,
						 const NullableDatum *direct, MemoryContext context, Datum *result)
{
	Form_pg_attribute attr = p->type->cells->attr;

	/* A cell that isn't NULL takes two bytes at least. */
	if (p->run == NULL)
		p->run = MemoryContextAlloc(p->context, FUSE_LOG_BLOCK_BYTES / 2 * sizeof(int64));
	p->start = *reader;
	p->capacity = (int64) work_mem * 1024 / (int64) sizeof(int64);
	if ((p->kind != KIND_MODE && direct->isnull) || !survey(p) || p->count == 0)
		return false;

	if (p->takes_array)
		return compute_array(p, DatumGetArrayTypeP(direct->value), context, result);
	if (p->kind == KIND_MODE ? !sort_window(p) : !is_fraction(direct->value))
		return false;
	*result = p->kind == KIND_MODE ? key_datum(p, commonest_key(p))
								   : percentile(p, DatumGetFloat8(direct->value));
	if (!attr->attbyval)
		*result = fuse_varlena_from(fuse_varlena_payload(*result), context);
	return true;
}

FusePercentiles *
fuse_percentiles_create(const Aggref *call, const FuseRowType *type)
{
	static const struct
	{
		Oid oid;
		Kind kind;
		bool takes_array;
	} forms[] = {{F_PERCENTILE_DISC_FLOAT8_ANYELEMENT, KIND_DISCRETE},
				 {F_PERCENTILE_DISC__FLOAT8_ANYELEMENT, KIND_DISCRETE, true},
				 {F_PERCENTILE_CONT_FLOAT8_FLOAT8, KIND_CONTINUOUS},
				 {F_PERCENTILE_CONT__FLOAT8_FLOAT8, KIND_CONTINUOUS, true},
				 {F_MODE, KIND_MODE}};
	int form = 0;
	const TypeCacheEntry *operators;
	FusePercentiles *p;
	FuseOrder order;
	Oid sort;

	while (form < lengthof(forms) && forms[form].oid != call->aggfnoid)
		form++;
	if (form == lengthof(forms) || type->count != 1)
		return NULL;
	order = fuse_column_type(type->cells->attr->atttypid)->order;
	operators = lookup_type_cache(type->cells->attr->atttypid, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	sort = linitial_node(SortGroupClause, call->aggorder)->sortop;
	if (order == FUSE_ORDER_NONE || order == FUSE_ORDER_BYTES ||
		(sort != operators->lt_opr && sort != operators->gt_opr))
		return NULL;

	p = palloc(sizeof(FusePercentiles));
	*p = (FusePercentiles){.kind = forms[form].kind,
						   .takes_array = forms[form].takes_array,
						   .type = type,
						   .order = order,
						   .flip = sort == operators->gt_opr ? -1 : 0,
						   .context = CurrentMemoryContext};
	pg_prng_seed(&p->random, 0);
	return p;
}
