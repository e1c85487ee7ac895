/*
 * spelling.h
 *		Reads the plainest spellings of common types, which mean the same under any settings.
 *
 * Each function takes a whole C string.  False means only that the type's input function must decide.
 */
#ifndef FUSE_EXCHANGE_TEXT_SPELLING_H
#define FUSE_EXCHANGE_TEXT_SPELLING_H

#include "utils/date.h"
#include "utils/datetime.h"

#include "vector/decimal.h"

/* Appends digits to *value, which wraps around if they are too many, and returns where they end. */
static inline const char *
spelled_digits(const char *at, uint64 *value)
{
	uint64 sum = *value;

	for (; (uint8) (*at - '0') <= 9; at++)
		sum = sum * 10 + (*at - '0');
	*value = sum;
	return at;
}

/* An integer of up to 18 digits, whose magnitude is at most "max". */
static inline bool
spelled_integer(const char *text, uint64 max, int64 *value)
{
	const char *digits = text + (*text == '-');
	uint64 magnitude = 0;
	const char *end = spelled_digits(digits, &magnitude);

	*value = (int64) (*text == '-' ? -magnitude : magnitude);
	return *end == '\0' && end > digits && end - digits <= FUSE_DECIMAL64_DIGITS &&
		   magnitude <= max;
}

/* A decimal of up to 18 digits, of which "whole" are before the point and "scale" after it. */
static inline bool
spelled_decimal(const char *text, int64 *value, int *whole, int *scale)
{
	const char *digits = text + (*text == '-');
	uint64 magnitude = 0;
	const char *point = spelled_digits(digits, &magnitude);
	const char *end = *point == '.' ? spelled_digits(point + 1, &magnitude) : point;

	*value = (int64) (*text == '-' ? -magnitude : magnitude);
	*scale = end > point ? (int) (end - point) - 1 : 0;
	*whole = (int) (point - digits) - (*digits == '0');
	return *end == '\0' && point > digits && *whole + *scale <= FUSE_DECIMAL64_DIGITS;
}

static inline bool
spelled_boolean(const char *text, bool *value)
{
	*value = text[0] == 't' || text[0] == '1';
	if (*value || text[0] == 'f' || text[0] == '0')
		return text[1] == '\0' || strcmp(text, *value ? "true" : "false") == 0;
	return false;
}

/* Two digits as a number, or more than 99.  It doesn't read past the string's end. */
static inline int
spelled_pair(const char *at)
{
	if ((uint8) (at[0] - '0') > 9 || (uint8) (at[1] - '0') > 9)
		return 100;
	return (at[0] - '0') * 10 + (at[1] - '0');
}

#define SPELLED_DAY_LENGTH 10

/* YYYY-MM-DD, which anything may follow.  With the year first, DateStyle doesn't matter. */
static inline bool
spelled_day(const char *text, DateADT *date)
{
	int century = spelled_pair(text);
	int year = century > 99 ? 100 : spelled_pair(text + 2);
	int month = year > 99 || text[4] != '-' ? 100 : spelled_pair(text + 5);
	int day = month > 99 || text[7] != '-' ? 100 : spelled_pair(text + 8);

	year += century * 100;
	if (year == 0 || month < 1 || month > MONTHS_PER_YEAR || day < 1 ||
		(day > 28 && day > day_tab[isleap(year)][month - 1]))
		return false;
	*date = date2j(year, month, day) - POSTGRES_EPOCH_JDATE;
	return true;
}

static inline bool
spelled_date(const char *text, DateADT *date)
{
	return spelled_day(text, date) && text[SPELLED_DAY_LENGTH] == '\0';
}

/* +HH or +HH:MM, in seconds east of Greenwich. */
static inline bool
spelled_zone(const char *text, int *seconds)
{
	int hours = *text == '+' || *text == '-' ? spelled_pair(text + 1) : 100;
	int minutes = hours <= 99 && text[3] == ':' ? spelled_pair(text + 4) : 0;

	*seconds = (hours * SECS_PER_HOUR + minutes * SECS_PER_MINUTE) * (*text == '-' ? -1 : 1);
	return hours <= MAX_TZDISP_HOUR && minutes < MINS_PER_HOUR &&
		   text[text[3] == ':' ? 6 : 3] == '\0';
}

/* A day and HH:MM:SS, with a fraction that needs no rounding to "precision", and a zone if "is_zoned". */
static inline bool
spelled_timestamp(const char *text, int precision, bool is_zoned, Timestamp *value)
{
	const char *at;
	DateADT date;
	int hour;
	int minute;
	int second;
	uint64 fraction = 0;
	int digits = 0;
	int zone = 0;

	if (!spelled_day(text, &date))
		return false;
	at = text + SPELLED_DAY_LENGTH;
	if ((at[0] != ' ' && at[0] != 'T') || (hour = spelled_pair(at + 1)) >= HOURS_PER_DAY ||
		at[3] != ':' || (minute = spelled_pair(at + 4)) >= MINS_PER_HOUR || at[6] != ':' ||
		(second = spelled_pair(at + 7)) >= SECS_PER_MINUTE)
		return false;
	at += 9;
	if (*at == '.')
	{
		digits = (int) (spelled_digits(at + 1, &fraction) - at) - 1;
		if (digits == 0 || digits > precision)
			return false;
		at += digits + 1;
	}
	if (is_zoned ? !spelled_zone(at, &zone) : *at != '\0')
		return false;

	*value = date * USECS_PER_DAY + hour * USECS_PER_HOUR + minute * USECS_PER_MINUTE +
			 (second - zone) * USECS_PER_SEC +
			 (int64) fraction * (int64) fuse_powers_of_ten[MAX_TIMESTAMP_PRECISION - digits];
	return true;
}

#endif /* FUSE_EXCHANGE_TEXT_SPELLING_H */
