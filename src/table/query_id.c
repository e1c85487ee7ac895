/*
 * query_id.c
 *		The UUIDs that name statements.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/pg_prng.h"

#include "table/query_id.h"

const pg_uuid_t *
fuse_query_id(void)
{
	static TimestampTz started;
	static pg_uuid_t id;

	if (started != GetCurrentStatementStartTimestamp())
	{
		uint64 random[2] = {pg_prng_uint64(&pg_global_prng_state),
							pg_prng_uint64(&pg_global_prng_state)};

		started = GetCurrentStatementStartTimestamp();
		memcpy(id.data, random, sizeof(id.data));
		id.data[6] = (id.data[6] & 0x0F) | 0x40;
		id.data[8] = (id.data[8] & 0x3F) | 0x80;
	}
	return &id;
}
