/*
 * cache_share.c
 *		Bounds what all sessions together keep in their caches from one statement to the next.
 *
 * A statement may fill its session's caches as it may use work_mem, since one that is denied a page
 * for each column would decode them anew for each row.  At its end the session declares what it has.
 * If the server's total is then above fuse.server_cache_size, someone has more than an equal share, and
 * each such session cuts back to that.
 *
 * An idle session must do so too, or the first to come would keep the memory for ever.  We send it the
 * signal by which core has idle sessions catch up with invalidations.  It answers with an empty
 * transaction, at whose end it comes here.
 *
 * A session that is idle in a transaction gives no such answer, and may keep more than its share.
 * So between the statements of a transaction, a session keeps only what the others leave, or at
 * least its share as one of all possible sessions.
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "access/xact.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/procsignal.h"
#include "storage/shmem.h"
#include "utils/guc.h"

#include "catalog/journal/item_set.h"
#include "shmem.h"
#include "table/block/cache.h"
#include "table/read/cache_share.h"
#include "table/read/entry_cache.h"
#include "table/read/fate.h"
#include "table/read/locate.h"
#include "table/read/position_filter.h"

/* Shrinking by this much is worth a search of malloc's free lists for whole pages. */
#define TRIM_BYTES (1024 * 1024)

typedef struct Account
{
	pg_atomic_uint64 bytes;
	pg_atomic_uint32 reminded; /* it has been signalled since it last declared */
} Account;

typedef struct Accounts
{
	pg_atomic_uint64 total;
	pg_atomic_uint32 sessions; /* that have declared more than nothing */
	Account by_process[FLEXIBLE_ARRAY_MEMBER];
} Accounts;

/* The caches that can only be emptied, those that are cheapest to refill first. */
static const struct
{
	Size (*bytes)(void);
	void (*clear)(void);
} whole_caches[] = {
	{fuse_entry_cache_bytes, fuse_entry_cache_clear},
	{fuse_position_filters_bytes, fuse_position_filters_clear},
	{fuse_item_sets_bytes, fuse_item_sets_clear},
	{fuse_fates_bytes, fuse_fates_forget},
};

static int server_cache_size_kb = 256 * 1024;
static Accounts *accounts;
static Account *own_account; /* NULL until this session has had something to declare */
static bool exiting;

static Size
accounts_size(void)
{
	return add_size(offsetof(Accounts, by_process), mul_size(MaxBackends, sizeof(Account)));
}

static void
attach_accounts(void *memory, bool fresh)
{
	accounts = memory;
	if (!fresh)
		return;
	pg_atomic_init_u64(&accounts->total, 0);
	pg_atomic_init_u32(&accounts->sessions, 0);
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u64(&accounts->by_process[i].bytes, 0);
		pg_atomic_init_u32(&accounts->by_process[i].reminded, false);
	}
}

void
fuse_cache_share_init(void)
{
	static const FuseSharedArea area = {"fuse cache accounts", accounts_size, 0, attach_accounts};

	DefineCustomIntVariable(
		"fuse.server_cache_size",
		"Sets the memory that all sessions together keep in caches between statements.", NULL,
		&server_cache_size_kb, server_cache_size_kb, 0, MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB,
		NULL, NULL, NULL);
	fuse_shmem_request(&area);
}

static Size
cached_bytes(void)
{
	Size bytes = fuse_cache_bytes();

	for (int i = 0; i < lengthof(whole_caches); i++)
		bytes += whole_caches[i].bytes();
	return bytes;
}

static void
declare(Size bytes)
{
	uint64 before = pg_atomic_read_u64(&own_account->bytes);

	pg_atomic_write_u32(&own_account->reminded, false);
	if (bytes == before)
		return;
	pg_atomic_write_u64(&own_account->bytes, bytes);
	pg_atomic_fetch_add_u32(&accounts->sessions, (bytes > 0) - (before > 0));
	pg_atomic_fetch_add_u64(&accounts->total, (int64) (bytes - before));
}

/* Other exit callbacks may still run transactions. */
static void
close_account(int code, Datum arg)
{
	declare(0);
	exiting = true;
}

/* Pages go first, since they can go one by one, but a quarter of the share is theirs. */
static void
cut_back(Size bytes, Size share)
{
	static Size peak; /* since memory last went back to the system */
	Size others = bytes - fuse_cache_bytes();

	fuse_locate_forget();
	fuse_cache_shrink(Max(share - Min(others, share), share / 4));
	for (int i = 0; i < lengthof(whole_caches) && cached_bytes() > share; i++)
		whole_caches[i].clear();

	peak = Max(peak, bytes);
	if (peak - cached_bytes() >= TRIM_BYTES + share / 4)
	{
#ifdef __GLIBC__
		malloc_trim(0);
#endif
		peak = 0;
	}
}

/* A session that has just left, or whose place another has taken, comes to no harm. */
static void
remind_others(Size share)
{
	for (int i = 0; i < MaxBackends; i++)
	{
		Account *account = &accounts->by_process[i];
		pid_t pid;

		if (account == own_account || pg_atomic_read_u64(&account->bytes) <= share ||
			pg_atomic_exchange_u32(&account->reminded, true))
			continue;
		pid = ProcGlobal->allProcs[i].pid;
		if (pid != 0)
			SendProcSignal(pid, PROCSIG_CATCHUP_INTERRUPT, -1);
	}
}

static bool
is_over_limit(void)
{
	return pg_atomic_read_u64(&accounts->total) > (uint64) server_cache_size_kb * 1024;
}

static void
settle(bool in_transaction)
{
	Size limit = (Size) server_cache_size_kb * 1024;
	Size bytes = cached_bytes();
	Size share;
	Size kept;

	if (exiting || (own_account == NULL && (bytes == 0 || proc_exit_inprogress)))
		return;
	if (own_account == NULL)
	{
		Assert(MyProc - ProcGlobal->allProcs < MaxBackends);
		own_account = &accounts->by_process[MyProc - ProcGlobal->allProcs];
		on_shmem_exit(close_account, (Datum) 0);
	}

	declare(bytes);
	if (!is_over_limit())
		return;
	share = pg_atomic_read_u32(&accounts->sessions);
	kept = share = limit / Max(share, 1);
	if (in_transaction)
	{
		Size others = pg_atomic_read_u64(&accounts->total) - bytes;

		kept = Min(share, Max(limit - Min(others, limit), limit / MaxBackends));
	}
	if (bytes > kept)
	{
		cut_back(bytes, kept);
		declare(cached_bytes());
	}
	if (is_over_limit())
		remind_others(share);
}

void
fuse_cache_share_settle(void)
{
	settle(false);
}

void
fuse_cache_share_end_statement(void)
{
	if (IsTransactionBlock())
		settle(true);
}
