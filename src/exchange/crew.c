/*
 * crew.c
 *		Spreads a COPY FROM over parallel workers, each of which feeds a load of its own.
 *
 * The input is a sequence of tasks, which are claimed in order, by the leader too.  So the work gets done
 * whether or not any worker starts.  At its end a worker sends the list of its blocks through a queue.
 *
 * An error in any process rolls back the leader's subtransaction, which ends the workers.  The first bad row
 * is then in a task that was not finished.  To find it, the leader needs the state of the tasks, and perhaps
 * their bytes, so those are not in the segment of the parallel context.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "pgstat.h"
#include "storage/condition_variable.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "tcop/tcopprot.h"

#include "exchange/crew.h"
#include "table/pending/loader.h"
#include "table/write/flush.h"

/* With a smaller part of the write buffer, a process would make small blocks. */
#define MIN_SHARE (16 * 1024 * 1024)

#define QUEUE_BYTES 65536

#define NO_TASK PG_UINT64_MAX

enum
{
	KEY_HANDLE,
	KEY_TICKET,
	KEY_STATEMENT,
	KEY_QUERY,
	KEY_QUEUES,
	KEY_COUNT
};

/* The caller's space follows it. */
typedef struct Board
{
	FuseFeedProgress progress;
	int members;
	ConditionVariable changed;

	slock_t mutex; /* for the rest */
	uint64 offered;
	bool is_closed;
	uint64 claimed;
	uint64 tasks[FLEXIBLE_ARRAY_MEMBER]; /* that of each member, the leader first */
} Board;

struct FuseCrew
{
	FuseFeed *feed;
	dsm_segment *segment;
	Board *board;
	int member;

	/* In the leader. */
	Size space;
	ErrorContextCallback *outer_context;
	ParallelContext *context;
	shm_mq_handle **queues;
};

static Size
board_size(int members)
{
	return MAXALIGN(offsetof(Board, tasks) + members * sizeof(uint64));
}

void *
fuse_crew_space(FuseCrew *crew)
{
	return (char *) crew->board + board_size(crew->board->members);
}

/* ---- Tasks ---- */

void
fuse_crew_offer(FuseCrew *crew, uint64 tasks, bool is_last)
{
	Board *board = crew->board;

	SpinLockAcquire(&board->mutex);
	board->offered = tasks;
	board->is_closed = is_last;
	SpinLockRelease(&board->mutex);
	ConditionVariableBroadcast(&board->changed);
}

bool
fuse_crew_claim(FuseCrew *crew, uint64 *task)
{
	Board *board = crew->board;

	for (;;)
	{
		bool may_come;

		SpinLockAcquire(&board->mutex);
		*task = board->claimed < board->offered ? board->claimed++ : NO_TASK;
		board->tasks[crew->member] = *task;
		may_come = !board->is_closed;
		SpinLockRelease(&board->mutex);
		if (*task != NO_TASK || !may_come || !IsParallelWorker())
			break;
		ConditionVariableSleep(&board->changed, PG_WAIT_EXTENSION);
	}
	ConditionVariableCancelSleep();
	return *task != NO_TASK;
}

void
fuse_crew_complete(FuseCrew *crew)
{
	Board *board = crew->board;

	SpinLockAcquire(&board->mutex);
	board->tasks[crew->member] = NO_TASK;
	SpinLockRelease(&board->mutex);
	ConditionVariableBroadcast(&board->changed);
}

/* Users see this only if core then accepts the rows, as when a partition has been attached meanwhile. */
void
fuse_crew_refuse(void)
{
	ereport(ERROR, (errcode(ERRCODE_CHECK_VIOLATION),
					errmsg("a row of a parallel COPY violates a constraint or has no partition"),
					errhint("Set max_parallel_workers_per_gather to 0 to learn which.")));
}

uint64
fuse_crew_claimed(FuseCrew *crew)
{
	uint64 claimed;

	SpinLockAcquire(&crew->board->mutex);
	claimed = crew->board->claimed;
	SpinLockRelease(&crew->board->mutex);
	return claimed;
}

uint64
fuse_crew_first_unfinished(FuseCrew *crew)
{
	Board *board = crew->board;
	uint64 first;

	SpinLockAcquire(&board->mutex);
	first = board->claimed;
	for (int i = 0; i < board->members; i++)
		first = Min(first, board->tasks[i]);
	SpinLockRelease(&board->mutex);
	return first;
}

void
fuse_crew_await(FuseCrew *crew, uint64 task)
{
	while (fuse_crew_first_unfinished(crew) <= task)
		ConditionVariableSleep(&crew->board->changed, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
	fuse_feed_count(crew->feed, 0, 0);
}

/* ---- The leader ---- */

uint64
fuse_crew_threshold(void)
{
	return (uint64) Max(min_parallel_table_scan_size, 1) * BLCKSZ;
}

/* One share of the memory is the leader's, and one may be needed for the input. */
int
fuse_crew_workers(Relation rel, uint64 bytes)
{
	int64 workers = (int64) Min(bytes / fuse_crew_threshold(), max_parallel_workers_per_gather);

	if (!IsUnderPostmaster || RelationUsesLocalBuffers(rel))
		return 0;
	return (int) Max(Min(workers, (int64) (fuse_loaders_allowance() / MIN_SHARE) - 2), 0);
}

/* A function that a worker calls can read any table, but not this backend's buffers. */
FuseCrew *
fuse_crew_create(FuseFeed *feed, int workers, Size space)
{
	FuseCrew *crew;
	dsm_segment *segment;
	Board *board;

	if (workers == 0 || !fuse_transaction_flush())
		return NULL;
	segment = dsm_create(board_size(workers + 1) + space, DSM_CREATE_NULL_IF_MAXSEGMENTS);
	if (segment == NULL)
		return NULL;

	board = dsm_segment_address(segment);
	*board = (Board){.members = workers + 1};
	ConditionVariableInit(&board->changed);
	SpinLockInit(&board->mutex);
	for (int i = 0; i < board->members; i++)
		board->tasks[i] = NO_TASK;
	pg_atomic_init_u64(&board->progress.bytes, 0);
	pg_atomic_init_u64(&board->progress.rows, 0);
	feed->progress = &board->progress;

	crew = palloc(sizeof(FuseCrew));
	*crew = (FuseCrew){feed, segment, board, .space = space, .outer_context = error_context_stack};
	return crew;
}

void
fuse_crew_free(FuseCrew *crew)
{
	crew->feed->progress = &crew->feed->own_progress;
	dsm_detach(crew->segment);
	pfree(crew);
}

/* Fills the context's segment, and returns the place of the queues. */
static char *
write_orders(FuseCrew *crew, const FuseLoadTicket *ticket, const char *statement)
{
	ParallelContext *context = crew->context;
	dsm_handle handle = dsm_segment_handle(crew->segment);
	const char *query = debug_query_string != NULL ? debug_query_string : "";
	const void *parts[KEY_COUNT] = {&handle, ticket, statement, query};
	Size sizes[KEY_COUNT] = {sizeof(handle), ticket->size, strlen(statement) + 1, strlen(query) + 1,
							 (Size) context->nworkers * QUEUE_BYTES};
	char *place = NULL;

	for (int key = 0; key < KEY_COUNT; key++)
		shm_toc_estimate_chunk(&context->estimator, sizes[key]);
	shm_toc_estimate_keys(&context->estimator, KEY_COUNT);
	InitializeParallelDSM(context);
	for (int key = 0; key < KEY_COUNT; key++)
	{
		place = shm_toc_allocate(context->toc, sizes[key]);
		if (parts[key] != NULL)
			memcpy(place, parts[key], sizes[key]);
		shm_toc_insert(context->toc, key, place);
	}
	return place;
}

bool
fuse_crew_launch(FuseCrew *crew, const char *function, List *columns, List *options)
{
	int members = crew->board->members;
	FuseLoadTicket *ticket;
	char *queues;

	(void) GetCurrentTransactionId();
	ticket = fuse_load_share(crew->feed->load, members + (crew->space >= MIN_SHARE / 2));
	if (ticket == NULL)
		return false;

	EnterParallelMode();
	crew->context = CreateParallelContext("fuse_stream", function, members - 1);

	/* The leader's line says nothing about a worker's error. */
	crew->context->error_context_stack = crew->outer_context;
	queues = write_orders(crew, ticket, nodeToString(list_make2(columns, options)));
	crew->queues = palloc(members * sizeof(shm_mq_handle *));
	for (int i = 0; i < crew->context->nworkers; i++)
	{
		shm_mq *queue = shm_mq_create(queues + (Size) i * QUEUE_BYTES, QUEUE_BYTES);

		shm_mq_set_receiver(queue, MyProc);
		crew->queues[i] = shm_mq_attach(queue, crew->context->seg, NULL);
	}
	LaunchParallelWorkers(crew->context);
	for (int i = 0; i < crew->context->nworkers_launched; i++)
		shm_mq_set_handle(crew->queues[i], crew->context->worker[i].bgwhandle);
	ereport(DEBUG1, (errmsg_internal("COPY launched %d parallel workers",
									 crew->context->nworkers_launched)));
	return true;
}

void
fuse_crew_finish(FuseCrew *crew)
{
	bool is_whole = true;

	for (int i = 0; i < crew->context->nworkers_launched; i++)
	{
		Size len;
		void *data;

		if (shm_mq_receive(crew->queues[i], &len, &data, false) == SHM_MQ_SUCCESS)
			fuse_load_import(crew->feed->load, data, len);
		else
			is_whole = false;
		fuse_feed_count(crew->feed, 0, 0);
	}

	/* This raises the error of a worker that has sent nothing. */
	WaitForParallelWorkersToFinish(crew->context);
	if (!is_whole)
		elog(ERROR, "a worker of COPY has not finished");
	DestroyParallelContext(crew->context);
	ExitParallelMode();
}

/* ---- A worker ---- */

static void
send_blocks(FuseLoad *load, dsm_segment *segment, shm_toc *toc)
{
	shm_mq *queue = (shm_mq *) ((char *) shm_toc_lookup(toc, KEY_QUEUES, false) +
								(Size) ParallelWorkerNumber * QUEUE_BYTES);
	StringInfoData out;

	initStringInfo(&out);
	fuse_load_export(load, &out);
	shm_mq_set_sender(queue, MyProc);

	/* If that fails, the leader is rolling back. */
	(void) shm_mq_send(shm_mq_attach(queue, segment, NULL), out.len, out.data, false, true);
}

void
fuse_crew_serve(dsm_segment *segment, shm_toc *toc, copy_data_source_cb source,
				void (*work)(FuseCrew *crew, FuseFeed *feed, bool listed))
{
	const FuseLoadTicket *ticket = shm_toc_lookup(toc, KEY_TICKET, false);
	List *statement = stringToNode(shm_toc_lookup(toc, KEY_STATEMENT, false));
	Relation rel = table_open(ticket->relid, RowExclusiveLock);
	FuseCrew crew = {.member = ParallelWorkerNumber + 1};
	ErrorContextCallback context = {error_context_stack, CopyFromErrorCallback};

	debug_query_string = pstrdup(shm_toc_lookup(toc, KEY_QUERY, false));
	pgstat_report_activity(STATE_RUNNING, debug_query_string);
	crew.segment = dsm_attach(*(dsm_handle *) shm_toc_lookup(toc, KEY_HANDLE, false));
	if (crew.segment == NULL)
		elog(ERROR, "could not map the shared memory of COPY");
	crew.board = dsm_segment_address(crew.segment);

	/* Only the leader shows progress. */
	crew.feed = fuse_feed_create(BeginCopyFrom(NULL, rel, NULL, NULL, false, source,
											   linitial(statement), lsecond(statement)));
	pgstat_progress_end_command();
	crew.feed->progress = &crew.board->progress;
	crew.feed->load = fuse_load_join(ticket);

	context.arg = crew.feed->copy;
	error_context_stack = &context;
	work(&crew, crew.feed, linitial(statement) != NULL);
	error_context_stack = context.previous;

	send_blocks(crew.feed->load, segment, toc);
	EndCopyFrom(crew.feed->copy);
	dsm_detach(crew.segment);
	table_close(rel, NoLock);
}
