/*
 * group_table.c
 *		The group table is a hash table that is probed a batch at a time.
 *
 * Groups lie in one dense array.  The slots, at most half full and probed linearly, are 32 bits
 * each: a group's number plus one in as many bits as a slot's number has, and above it a tag of
 * further hash bits.  A lookup thus misses the cache for a slot, a group and perhaps a long value,
 * and each of these is prefetched for many records at once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "rows/group_table.h"

#define MIN_BITS 10

/* Up to so many slots, they and their groups stay in the cache. */
#define CACHED_BITS 14

/* Up to so many, empty slots cost less than growing in small steps. */
#define SPARSE_BITS 20

/* What is prefetched for so many records stays in the first-level cache until it is used. */
#define STRIP_RECORDS 128

/* How many groups ahead a slot is asked for while slots are built. */
#define PREFETCH_DISTANCE 16

/* Slots are at least a quarter full once there are many. */
#define SLOT_BYTES_PER_GROUP (4 * sizeof(uint32))

#define MIN_BLOCK_SIZE ((Size) 8 * 1024)
#define MAX_BLOCK_SIZE ((Size) 32 * 1024 * 1024)

/* A stored value's bytes begin in the padding of its FuseBytes. */
#define VALUE_HEADER_SIZE (offsetof(FuseBytes, len) + sizeof(uint32))

FuseGroupTable *
fuse_group_table_create(FuseKeys *keys, Size state_size, Size limit, double estimated_groups)
{
	FuseGroupTable *table = palloc0(sizeof(FuseGroupTable));

	table->keys = keys;
	table->stride = keys->words * sizeof(uint64) + state_size;
	table->limit = limit;
	table->estimate = estimated_groups;
	table->context = CurrentMemoryContext;
	table->state_context = AllocSetContextCreate(
		table->context, "fuse aggregate states", ALLOCSET_SMALL_MINSIZE, ALLOCSET_SMALL_INITSIZE,
		Min(pg_prevpower2_size_t(limit / 16), ALLOCSET_DEFAULT_MAXSIZE));
	return table;
}

/* ---- Slots ---- */

/* A slot's number and then its tag.  The product hides that a partition's hashes begin alike. */
static inline uint32
spread(uint64 header)
{
	return (header ^ header >> 32) * UINT64CONST(0xD6E8FEB86659FD93) >> 32;
}

static inline uint64 *
group_record(const FuseGroupTable *table, uint32 group)
{
	return (uint64 *) (table->groups.data + group * table->stride);
}

/* Makes 2^bits slots, and enters the groups. */
static void
build_slots(FuseGroupTable *table, int bits)
{
	Size size = sizeof(uint32) << bits;
	uint32 mask = (1U << bits) - 1;
	uint32 count = table->count;
	uint32 *slots;

	if (table->slots.size < size)
	{
		fuse_region_free(&table->slots);
		table->slots = fuse_region_allocate(table->context, size);
	}
	slots = memset(table->slots.data, 0, size);
	table->bits = bits;

	for (uint32 group = 0; group < count; group++)
	{
		uint32 ahead = Min(group + PREFETCH_DISTANCE, count - 1);
		uint32 hash = spread(*group_record(table, group));
		uint32 place = hash >> (32 - bits);

		CHECK_FOR_INTERRUPTS();
		__builtin_prefetch(&slots[spread(*group_record(table, ahead)) >> (32 - bits)]);
		while (slots[place] != 0)
			place = (place + 1) & mask;
		slots[place] = hash << bits | (group + 1);
	}
}

/* The bits for so many groups. */
static int
bits_for(uint32 groups)
{
	return Max(pg_ceil_log2_32(groups) + 1, MIN_BITS);
}

/* Makes room for more groups.  Big steps are cheap, since untouched memory costs nothing. */
static void
reserve(FuseGroupTable *table, int more)
{
	Size needed = (Size) (table->count + more) * table->stride;
	int bits = bits_for(table->count + more);

	if (needed > table->groups.size)
	{
		Size most = table->limit + FUSE_BATCH_ROWS * table->stride;
		Size size = needed * 16 > most ? Max(most, needed + needed / 8) : needed * 8;
		FuseRegion groups = fuse_region_allocate(table->context, size);

		if (table->count > 0)
			memcpy(groups.data, table->groups.data, table->count * table->stride);
		fuse_region_free(&table->groups);
		table->groups = groups;
	}
	if (bits > table->bits)
	{
		/*
		 * Skip a size while slots are few, and two on the way to the estimate, which may be far
		 * off.
		 */
		int wanted = Max(Min(bits + 1, SPARSE_BITS),
						 Min(bits + 2, bits_for(Min(table->estimate, FUSE_MAX_GROUPS))));

		while (table->count > 0 && bits < wanted && (sizeof(uint32) << bits) < table->limit / 16)
			bits++;
		build_slots(table, bits);
	}
}

/* ---- Long values ---- */

/* Starts a block with room for at least "size" bytes. */
static pg_noinline void
add_block(FuseGroupTable *table, Size size)
{
	Size planned = Min(table->block.size * 4, Min(table->limit / 8, MAX_BLOCK_SIZE));

	if (table->block.data != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(table->context);

		table->full_blocks = lappend(table->full_blocks, table->block.allocation);
		MemoryContextSwitchTo(caller);
	}
	table->block = fuse_region_allocate(table->context, Max(size, Max(planned, MIN_BLOCK_SIZE)));
	table->block_used = 0;
}

/* Copies a value into the table, and returns the word that refers to the copy. */
static inline uint64
keep_value(FuseGroupTable *table, const FuseBytes *value)
{
	Size size = MAXALIGN(VALUE_HEADER_SIZE + value->len);
	FuseBytes *copy;

	if (table->block_used + size > table->block.size)
		add_block(table, size);
	copy = (FuseBytes *) (table->block.data + table->block_used);
	table->block_used += size;
	table->value_bytes += size;

	copy->len = value->len;
	copy->data = memcpy((char *) copy + VALUE_HEADER_SIZE, value->data, value->len);
	return (uintptr_t) copy;
}

/* ---- Lookups ---- */

static pg_attribute_always_inline uint32
add_group(FuseGroupTable *table, const uint64 *record, int words)
{
	uint64 *group = group_record(table, table->count);
	Size state_size = table->stride - words * sizeof(uint64);

	memcpy(group, record, words * sizeof(uint64));
	for (int i = table->keys->first_variable; i < words; i++)
	{
		if (fuse_word_is_reference(record[i]) &&
			!fuse_key_pool_has(table->keys->pool, fuse_word_reference(record[i])))
			group[i] = keep_value(table, fuse_word_reference(record[i]));
	}
	if (state_size == sizeof(uint64))
		group[words] = 0;
	else if (state_size > 0)
		memset(group + words, 0, state_size);
	return table->count++;
}

/* Whether a group is that of a record. */
static pg_attribute_always_inline bool
matches(FuseKeys *keys, const uint64 *group, const uint64 *record, int words)
{
	uint64 difference = 0;

	for (int i = 0; i < words; i++)
		difference |= group[i] ^ record[i];
	return likely(difference == 0) || (*group == *record && fuse_keys_equal(keys, group, record));
}

/* Asks for the long values of the group in a slot. */
static inline void
prefetch_values(const FuseGroupTable *table, uint32 slot)
{
	const uint64 *group;

	if (slot == 0)
		return;
	group = group_record(table, slot - 1);
	for (int i = table->keys->first_variable; i < table->keys->words; i++)
	{
		if (fuse_word_is_reference(group[i]))
			fuse_word_prefetch(group[i]);
	}
}

/* Finds each record's first slot that is empty or has its tag, and asks for that group. */
static void
find_candidates(const FuseGroupTable *table, const uint64 *records, int count, uint32 *places)
{
	const uint32 *slots = (const uint32 *) table->slots.data;
	const char *groups = table->groups.data;
	Size stride = table->stride;
	Size words = table->keys->words;
	int bits = table->bits;
	uint32 mask = (1U << bits) - 1;

	for (int i = 0; i < count; i++)
	{
		places[i] = spread(records[i * words]);
		__builtin_prefetch(&slots[places[i] >> (32 - bits)]);
	}
	for (int i = 0; i < count; i++)
	{
		uint32 tag = places[i] << bits;
		uint32 place = places[i] >> (32 - bits);
		const char *group;

		while (Min(slots[place], slots[place] ^ tag) > mask)
			place = (place + 1) & mask;
		places[i] = place;

		/* For an empty slot this asks for the first group, which is cheaper than a branch. */
		group = groups + (Max(slots[place] & mask, 1) - 1) * stride;
		__builtin_prefetch(group);
		__builtin_prefetch(group + stride - 1);
	}
	for (int i = 0; table->value_bytes > 0 && i < count; i++)
		prefetch_values(table, slots[places[i]] & mask);
}

/*
 * Finds or makes the groups.  If "prepared", "groups" first holds the slots to start from.  "words"
 * is a constant where it is small.
 */
static pg_attribute_always_inline void
resolve(FuseGroupTable *table, const uint64 *record, int count, uint32 *groups, bool prepared,
		int words)
{
	uint32 *slots = (uint32 *) table->slots.data;
	FuseKeys *keys = table->keys;
	const char *base = table->groups.data;
	Size stride = table->stride;
	int bits = table->bits;
	uint32 mask = (1U << bits) - 1;

	for (int i = 0; i < count; i++, record += words)
	{
		uint32 hash = spread(*record);
		uint32 tag = hash << bits;

		for (uint32 place = prepared ? groups[i] : hash >> (32 - bits);; place = (place + 1) & mask)
		{
			uint32 group = (slots[place] ^ tag) - 1;

			if (slots[place] == 0)
			{
				group = add_group(table, record, words);
				slots[place] = tag | (group + 1);
			}
			else if (group >= mask ||
					 !matches(keys, (const uint64 *) (base + group * stride), record, words))
				continue;
			groups[i] = group;
			break;
		}
	}
}

/* Finds the groups of a strip of records, for which there is room. */
static void
find_strip(FuseGroupTable *table, const uint64 *records, int count, uint32 *groups)
{
	int words = table->keys->words;
	bool prepared = table->bits > CACHED_BITS;

	if (prepared)
		find_candidates(table, records, count, groups);

	if (words == 2)
		resolve(table, records, count, groups, prepared, 2);
	else if (words == 3)
		resolve(table, records, count, groups, prepared, 3);
	else if (words == 4)
		resolve(table, records, count, groups, prepared, 4);
	else
		resolve(table, records, count, groups, prepared, words);
}

void
fuse_group_table_find(FuseGroupTable *table, const uint64 *records, int count, uint32 *groups)
{
	Assert(count <= FUSE_BATCH_ROWS && !table->appended);
	reserve(table, count);
	for (int i = 0; i < count; i += STRIP_RECORDS)
		find_strip(table, records + (Size) i * table->keys->words, Min(count - i, STRIP_RECORDS),
				   groups + i);
}

/* Makes groups without slots. */
void
fuse_group_table_append(FuseGroupTable *table, const uint64 *records, int count, uint32 *groups)
{
	int words = table->keys->words;

	table->appended = true;
	reserve(table, count);
	for (int i = 0; i < count; i++, records += words)
		groups[i] = words == 2	 ? add_group(table, records, 2)
					: words == 3 ? add_group(table, records, 3)
								 : add_group(table, records, words);
}

/* ---- Memory ---- */

Size
fuse_group_table_memory(const FuseGroupTable *table)
{
	return table->count * (table->stride + SLOT_BYTES_PER_GROUP) + table->value_bytes +
		   MemoryContextMemAllocated(table->state_context, true);
}

static void
forget_groups(FuseGroupTable *table)
{
	list_free_deep(table->full_blocks);
	table->full_blocks = NIL;
	table->block_used = 0;
	table->value_bytes = 0;
	table->count = 0;
	table->appended = false;
	table->bits = 0;
	MemoryContextReset(table->state_context);
}

void
fuse_group_table_clear(FuseGroupTable *table, uint32 expected)
{
	int bits = bits_for(expected);

	/* While slots fit in the cache, more of them mean fewer mispredicted branches. */
	if (bits <= CACHED_BITS + 2 && (sizeof(uint32) << bits) < table->limit / 16)
		bits++;
	forget_groups(table);
	build_slots(table, bits);
}

void
fuse_group_table_release(FuseGroupTable *table)
{
	forget_groups(table);
	fuse_region_free(&table->groups);
	fuse_region_free(&table->slots);
	fuse_region_free(&table->block);
}
