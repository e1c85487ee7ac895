/*
 * vector.c
 *		Names dictionaries.
 */
#include "postgres.h"

#include "vector/vector.h"

/* Counts from 1. */
uint64
fuse_dictionary_new_id(void)
{
	static uint64 last_id = 0;

	return ++last_id;
}
