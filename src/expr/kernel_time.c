/*
 * kernel_time.c
 *		These kernels compute with dates and timestamps.
 *
 * They take the years 1 to 9999, where nothing overflows, and leave the rest and the infinities to
 * PostgreSQL.  The variant of most is the type of the date or timestamp argument.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "expr/kernel.h"
#include "expr/zone.h"

/* 0001-01-01, a Monday, and 9999-12-31 */
#define FIRST_DAY (-730119)
#define LAST_DAY 2921939
#define FIRST_TIME (FIRST_DAY * USECS_PER_DAY)
#define LAST_TIME ((LAST_DAY + 1) * USECS_PER_DAY - 1)

#define UNIX_EPOCH ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)
#define USECS_PER_MSEC 1000

/* No unit has this code. */
#define UNKNOWN_UNIT (-1)

/* Over twenty years, so that the days of most columns each have a place of their own. */
#define CACHED_DAYS 8192

/* What a function of the calendar has given for one unit.  A day's place is its last bits. */
typedef struct DayCache
{
	int unit;
	struct
	{
		int32 day; /* counted from just before FIRST_DAY, so that 0 is none */
		int32 result;
	} places[CACHED_DAYS];
} DayCache;

/* Rounds a time down to a multiple of a unit that divides a week; weeks start on Monday. */
static inline Timestamp
round_down(Timestamp time, uint64 unit)
{
	return time - (int64) ((uint64) (time - FIRST_TIME) % unit);
}

/* The day that a time lies in. */
static inline int32
day_of(Timestamp time)
{
	return (int32) ((uint64) (time - FIRST_TIME) / USECS_PER_DAY) + FIRST_DAY;
}

static FuseZone *
run_zone(FuseKernelRun *run)
{
	return run->state = fuse_zone_get(run->state, run->context);
}

/* Sets the results to an argument as local timestamps; false if one is out of range. */
static bool
load_local(FuseKernelRun *run, int arg, Oid type)
{
	const int64 *in = fuse_operand_integers(run, arg);
	int64 *restrict out = run->out;
	int count = run->count;

	if (type == TIMESTAMPTZOID)
		return fuse_zone_to_local(run_zone(run), in, count, out);
	if (type == TIMESTAMPOID)
		return fuse_all_within(memcpy(out, in, count * sizeof(int64)), count, FIRST_TIME,
							   LAST_TIME);
	if (!fuse_all_within(in, count, FIRST_DAY, LAST_DAY))
		return false;
	for (int i = 0; i < count; i++)
		out[i] = in[i] * USECS_PER_DAY;
	return true;
}

/* Replaces each result, as "time", with the value of an expression. */
#define MAP_RESULTS(run, expression)                                                               \
	do                                                                                             \
	{                                                                                              \
		int64 *results = (run)->out;                                                               \
                                                                                                   \
		for (int i = 0, count = (run)->count; i < count; i++)                                      \
		{                                                                                          \
			int64 time = results[i];                                                               \
                                                                                                   \
			results[i] = (expression);                                                             \
		}                                                                                          \
	} while (0)

/* Replaces each result with a function of its day.  A few rows don't pay for making the cache. */
static void
map_days(FuseKernelRun *run, int32 (*function)(int32 day, int unit), int unit)
{
	DayCache *cache = run->cache;
	int64 *results = run->out;

	if (cache == NULL && run->count < FUSE_BATCH_ROWS / 32)
	{
		for (int i = 0; i < run->count; i++)
			results[i] = function(day_of(results[i]), unit);
		return;
	}
	if (cache == NULL)
		run->cache = cache = MemoryContextAllocZero(run->context, sizeof(DayCache));
	else if (cache->unit != unit)
		memset(cache, 0, sizeof(DayCache));
	cache->unit = unit;

	for (int i = 0, count = run->count; i < count; i++)
	{
		int32 day = day_of(results[i]);
		int32 key = day - FIRST_DAY + 1;
		uint32 place = (uint32) key % CACHED_DAYS;

		if (unlikely(cache->places[place].day != key))
		{
			cache->places[place].result = function(day, unit);
			cache->places[place].day = key;
		}
		results[i] = cache->places[place].result;
	}
}

/* An argument's i-th interval, in microseconds; false if it has months, or thousands of years. */
static inline bool
interval_length(const FuseBytes *intervals, int i, int64 *length)
{
	Interval span;

	if (intervals[i].len != sizeof(span))
		return false;
	memcpy(&span, intervals[i].data, sizeof(span));
	if (span.month != 0 || span.day < -LAST_DAY || span.day > LAST_DAY || span.time < -LAST_TIME ||
		span.time > LAST_TIME)
		return false;
	*length = span.day * USECS_PER_DAY + span.time;
	return true;
}

/* The unit that the first argument names, if that is a constant. */
static int
constant_unit(const FuseKernelRun *run, bool fields)
{
	const FuseBytes *name = run->inputs[0]->values;
	char lower[NAMEDATALEN] = {0};
	int unit;
	int type;

	if (!run->constant[0] || name->len >= sizeof(lower))
		return UNKNOWN_UNIT;
	for (uint32 i = 0; i < name->len; i++)
		lower[i] = (char) pg_ascii_tolower(name->data[i]);
	type = DecodeUnits(0, lower, &unit);
	if (type == UNKNOWN_FIELD && fields)
		type = DecodeSpecial(0, lower, &unit);
	return type == UNITS || (type == RESERV && unit == DTK_EPOCH) ? unit : UNKNOWN_UNIT;
}

/* ---- date_trunc ---- */

/* The first day of a day's month, quarter or year. */
static int32
start_of_months(int32 day, int months)
{
	int year;
	int month;
	int day_of_month;

	j2date(day + POSTGRES_EPOCH_JDATE, &year, &month, &day_of_month);
	return date2j(year, month - (month - 1) % months, 1) - POSTGRES_EPOCH_JDATE;
}

/* Truncates the results to a unit of less than a day; false for any other. */
static bool
truncate_clock(FuseKernelRun *run, int unit)
{
	if (unit == DTK_MILLISEC)
		MAP_RESULTS(run, round_down(time, USECS_PER_MSEC));
	else if (unit == DTK_SECOND)
		MAP_RESULTS(run, round_down(time, USECS_PER_SEC));
	else if (unit == DTK_MINUTE)
		MAP_RESULTS(run, round_down(time, USECS_PER_MINUTE));
	else if (unit == DTK_HOUR)
		MAP_RESULTS(run, round_down(time, USECS_PER_HOUR));
	else
		return false;
	return true;
}

/* Truncates the results to a unit of days; false for any other. */
static bool
truncate_calendar(FuseKernelRun *run, int unit)
{
	if (unit == DTK_DAY)
		MAP_RESULTS(run, round_down(time, USECS_PER_DAY));
	else if (unit == DTK_WEEK)
		MAP_RESULTS(run, round_down(time, 7 * USECS_PER_DAY));
	else if (unit == DTK_MONTH || unit == DTK_QUARTER || unit == DTK_YEAR)
	{
		map_days(run, start_of_months, unit == DTK_MONTH ? 1 : unit == DTK_QUARTER ? 3 : 12);
		MAP_RESULTS(run, time * USECS_PER_DAY);
	}
	else
		return false;
	return true;
}

/* Converts the results, which are local midnights, to UTC. */
static bool
midnights_to_utc(FuseKernelRun *run)
{
	FuseZone *zone = run_zone(run);

	MAP_RESULTS(run, fuse_zone_midnight(zone, day_of(time)));
	return true;
}

/* date_trunc() of a timestamp. */
static bool
truncate_timestamps(FuseKernelRun *run)
{
	int unit = constant_unit(run, false);

	return load_local(run, 1, TIMESTAMPOID) &&
		   (truncate_clock(run, unit) || truncate_calendar(run, unit));
}

/* date_trunc() of a timestamptz.  Units of less than a day keep the time's own offset. */
static bool
truncate_zoned(FuseKernelRun *run)
{
	int unit = constant_unit(run, false);
	const int64 *utc = fuse_operand_integers(run, 1);
	Timestamp local[FUSE_BATCH_ROWS];

	if (!fuse_zone_to_local(run_zone(run), utc, run->count, local))
		return false;
	memcpy(run->out, local, run->count * sizeof(Timestamp));
	if (!truncate_clock(run, unit))
		return truncate_calendar(run, unit) && midnights_to_utc(run);
	MAP_RESULTS(run, time + utc[i] - local[i]);
	return true;
}

/* date_bin(), with a constant stride. */
static bool
bin_times(FuseKernelRun *run)
{
	const int64 *origins = fuse_operand_integers(run, 2);
	int64 *out = run->out;
	int64 stride;

	if (!run->constant[0] || !interval_length(run->inputs[0]->values, 0, &stride) || stride <= 0 ||
		!fuse_all_within(origins, run->count, FIRST_TIME, LAST_TIME) ||
		!load_local(run, 1, TIMESTAMPOID))
		return false;
	for (int i = 0, count = run->count; i < count; i++)
	{
		int64 excess = (out[i] - origins[i]) % stride;

		out[i] -= excess < 0 ? excess + stride : excess;
	}
	return true;
}

/* ---- extract and date_part ---- */

/* A field of a day. */
static int32
calendar_field(int32 day, int unit)
{
	int julian = day + POSTGRES_EPOCH_JDATE;
	int year;
	int month;
	int day_of_month;

	if (unit == DTK_DOW || unit == DTK_ISODOW)
		return (day - FIRST_DAY) % 7 == 6 && unit == DTK_DOW ? 0 : (day - FIRST_DAY) % 7 + 1;
	j2date(julian, &year, &month, &day_of_month);
	switch (unit)
	{
		case DTK_YEAR:
			return year;
		case DTK_QUARTER:
			return (month + 2) / 3;
		case DTK_MONTH:
			return month;
		case DTK_WEEK:
			return date2isoweek(year, month, day_of_month);
		case DTK_DOY:
			return julian - date2j(year, 1, 1) + 1;
		default:
			return day_of_month;
	}
}

/* Replaces the results with a field of less than a day, and sets its scale; false for any other. */
static bool
extract_clock(FuseKernelRun *run, int unit)
{
	if (unit == DTK_HOUR)
		MAP_RESULTS(run, (time - round_down(time, USECS_PER_DAY)) / USECS_PER_HOUR);
	else if (unit == DTK_MINUTE)
		MAP_RESULTS(run, (time - round_down(time, USECS_PER_HOUR)) / USECS_PER_MINUTE);
	else if (unit == DTK_SECOND || unit == DTK_MILLISEC || unit == DTK_MICROSEC)
		MAP_RESULTS(run, time - round_down(time, USECS_PER_MINUTE));
	else
		return false;
	run->scale = unit == DTK_SECOND ? 6 : unit == DTK_MILLISEC ? 3 : 0;
	return true;
}

/* extract() */
static bool
extract_decimals(FuseKernelRun *run)
{
	int unit = constant_unit(run, true);
	Oid type = run->variant;

	run->rep = FUSE_REP_DECIMAL64;
	if (!load_local(run, 1, unit == DTK_EPOCH && type != DATEOID ? TIMESTAMPOID : type))
		return false;
	switch (unit)
	{
		case DTK_EPOCH:
			MAP_RESULTS(run, time - UNIX_EPOCH);
			if (type == DATEOID)
				MAP_RESULTS(run, time / USECS_PER_SEC);
			run->scale = type == DATEOID ? 0 : 6;
			return true;
		case DTK_YEAR:
		case DTK_QUARTER:
		case DTK_MONTH:
		case DTK_WEEK:
		case DTK_DAY:
		case DTK_DOW:
		case DTK_ISODOW:
		case DTK_DOY:
			map_days(run, calendar_field, unit);
			return true;
		default:
			return type != DATEOID && extract_clock(run, unit);
	}
}

/* date_part().  Seconds and their fraction are converted apart, which decides the last bit. */
static bool
extract_floats(FuseKernelRun *run)
{
	int unit = constant_unit(run, true);

	if (!extract_decimals(run))
		return false;
	for (int i = 0; i < run->count; i++)
	{
		int64 field = ((int64 *) run->out)[i];
		double *out = &((double *) run->out)[i];

		if (unit == DTK_SECOND || unit == DTK_MILLISEC)
		{
			int64 fraction = field % USECS_PER_SEC;
			double divisor = unit == DTK_SECOND ? USECS_PER_SEC : USECS_PER_MSEC;

			*out = (double) (field - fraction) / divisor + (double) fraction / divisor;
		}
		else
			*out = unit == DTK_EPOCH ? (double) field / USECS_PER_SEC : (double) field;
	}
	run->rep = FUSE_REP_FLOAT8;
	run->scale = 0;
	return true;
}

/* extract(epoch) of an interval. */
static bool
extract_lengths(FuseKernelRun *run)
{
	const FuseBytes *in = fuse_operand_bytes(run, 1);

	if (constant_unit(run, true) != DTK_EPOCH)
		return false;
	for (int i = 0; i < run->count; i++)
	{
		if (!interval_length(in, i, (int64 *) run->out + i))
			return false;
	}
	run->rep = FUSE_REP_DECIMAL64;
	run->scale = 6;
	return true;
}

/* ---- Casts and arithmetic ---- */

/* to_timestamp() of seconds. */
static bool
cast_from_epoch(FuseKernelRun *run)
{
	const int64 epoch_seconds = UNIX_EPOCH / USECS_PER_SEC;
	const double *in = fuse_operand_floats(run, 0);
	int64 *restrict out = run->out;

	for (int i = 0, count = run->count; i < count; i++)
	{
		double time = rint((in[i] + (double) epoch_seconds) * USECS_PER_SEC);

		if (!(time >= (double) FIRST_TIME && time <= (double) LAST_TIME))
			return false;
		out[i] = (int64) time;
	}
	return true;
}

static bool
cast_to_timestamps(FuseKernelRun *run)
{
	return load_local(run, 0, run->variant);
}

static bool
cast_to_dates(FuseKernelRun *run)
{
	if (!load_local(run, 0, run->variant))
		return false;
	MAP_RESULTS(run, day_of(time));
	return true;
}

static bool
cast_to_zoned(FuseKernelRun *run)
{
	return load_local(run, 0, DATEOID) && midnights_to_utc(run);
}

/* A date plus days, or minus days or a date if the variant is set. */
static bool
add_days(FuseKernelRun *run)
{
	const int64 *left = fuse_operand_integers(run, 0);
	const int64 *right = fuse_operand_integers(run, 1);

	return fuse_all_within(left, run->count, FIRST_DAY, LAST_DAY) &&
		   fuse_all_within(right, run->count, -LAST_DAY, LAST_DAY) &&
		   fuse_add_integers(left, right, run->variant, run->out, run->count);
}

/* The interval between two timestamps, which has whole days apart from the rest. */
static bool
subtract_times(FuseKernelRun *run)
{
	const int64 *left = fuse_operand_integers(run, 0);
	const int64 *right = fuse_operand_integers(run, 1);
	FuseBytes *out = run->out;
	Interval *spans;

	if (!fuse_all_within(left, run->count, FIRST_TIME, LAST_TIME) ||
		!fuse_all_within(right, run->count, FIRST_TIME, LAST_TIME))
		return false;
	spans = palloc(run->count * sizeof(Interval));
	for (int i = 0, count = run->count; i < count; i++)
	{
		int64 length = left[i] - right[i];

		spans[i] =
			(Interval){.time = length % USECS_PER_DAY, .day = (int32) (length / USECS_PER_DAY)};
		out[i] = (FuseBytes){(const char *) &spans[i], sizeof(Interval)};
	}
	return true;
}

/* Adds a constant interval, times a sign, if its length is the same wherever it starts. */
static bool
shift_times(FuseKernelRun *run, int sign)
{
	const FuseBytes *bytes = run->inputs[1]->values;
	Oid type = run->variant;
	Interval span;
	int64 shift;

	if (!run->constant[1] || bytes->len != sizeof(span))
		return false;
	memcpy(&span, bytes->data, sizeof(span));
	if (span.month != 0 || (span.day != 0 && type == TIMESTAMPTZOID) || span.day < FIRST_DAY ||
		span.day > LAST_DAY || span.time < FIRST_TIME || span.time > LAST_TIME ||
		!load_local(run, 0, type == DATEOID ? DATEOID : TIMESTAMPOID))
		return false;

	/* PostgreSQL adds the days first, and that result must be valid too. */
	shift = sign * (span.day * USECS_PER_DAY);
	MAP_RESULTS(run, time + shift);
	if (!fuse_all_within(run->out, run->count, FIRST_TIME, LAST_TIME))
		return false;
	MAP_RESULTS(run, time + sign * span.time);
	return true;
}

static bool
add_interval(FuseKernelRun *run)
{
	return shift_times(run, 1);
}

static bool
subtract_interval(FuseKernelRun *run)
{
	return shift_times(run, -1);
}

const FuseKernel fuse_time_kernels[] = {
	{F_DATE_TRUNC_TEXT_TIMESTAMP, truncate_timestamps},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ, truncate_zoned},
	{F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP, bin_times},
	{F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ, bin_times},
	{F_EXTRACT_TEXT_INTERVAL, extract_lengths},
	{F_EXTRACT_TEXT_DATE, extract_decimals, DATEOID},
	{F_EXTRACT_TEXT_TIMESTAMP, extract_decimals, TIMESTAMPOID},
	{F_EXTRACT_TEXT_TIMESTAMPTZ, extract_decimals, TIMESTAMPTZOID},
	{F_DATE_PART_TEXT_TIMESTAMP, extract_floats, TIMESTAMPOID},
	{F_DATE_PART_TEXT_TIMESTAMPTZ, extract_floats, TIMESTAMPTZOID},
	{F_TIMESTAMP_DATE, cast_to_timestamps, DATEOID},
	{F_TIMESTAMP_TIMESTAMPTZ, cast_to_timestamps, TIMESTAMPTZOID},
	{F_DATE_TIMESTAMP, cast_to_dates, TIMESTAMPOID},
	{F_DATE_TIMESTAMPTZ, cast_to_dates, TIMESTAMPTZOID},
	{F_TIMESTAMPTZ_DATE, cast_to_zoned},
	{F_TO_TIMESTAMP_FLOAT8, cast_from_epoch},
	{F_TIMESTAMP_MI, subtract_times},
	{F_TIMESTAMPTZ_MI, subtract_times},
	{F_DATE_PLI, add_days},
	{F_DATE_MII, add_days, true},
	{F_DATE_MI, add_days, true},
	{F_DATE_PL_INTERVAL, add_interval, DATEOID},
	{F_DATE_MI_INTERVAL, subtract_interval, DATEOID},
	{F_TIMESTAMP_PL_INTERVAL, add_interval, TIMESTAMPOID},
	{F_TIMESTAMP_MI_INTERVAL, subtract_interval, TIMESTAMPOID},
	{F_TIMESTAMPTZ_PL_INTERVAL, add_interval, TIMESTAMPTZOID},
	{F_TIMESTAMPTZ_MI_INTERVAL, subtract_interval, TIMESTAMPTZOID},
	{0}};
