/*
 * insert.c
 *		Fuse Insert stands under whatever would insert a plan's rows, and gives them to a load instead.
 *
 * It returns only what the load declines, and from then on everything.  Core thus raises the error for a bad
 * row, or fires the triggers of a partition that has some, and has done the checks of privileges before.
 *
 * Under a Gather each process has a load of its own.  The leader imports the workers' blocks when the plan
 * shuts down, by which time all have finished.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"

#include "context.h"
#include "executor/input.h"
#include "executor/write/insert.h"
#include "load/load.h"

typedef struct Export
{
	dsa_pointer data;
	Size len;
	bool is_due; /* the worker has begun its load, and not yet ended it */
} Export;

typedef struct Insert
{
	FuseOperator op;
	FuseInput *input;
	bool has_begun;
	FuseLoad *load; /* NULL if there is none, or it has ended */
	bool passes_rows;
	FuseLoadTicket *ticket;
	uint64 inserted;
} Insert;

/* The team's memory has an Export for each member, and then the ticket, whose size is 0 if there is none. */
static Export *
exports_of(const FuseTeam *team)
{
	return team->memory;
}

static FuseLoadTicket *
ticket_of(const FuseTeam *team)
{
	return (FuseLoadTicket *) (exports_of(team) + team->size);
}

static void
begin_insert(FuseOperator *op, int eflags)
{
	((Insert *) op)->input = fuse_input_begin(op, outerPlan(op->css.ss.ps.plan), eflags);
}

/* CREATE TABLE AS makes its table only after the plan has started. */
static void
begin_load(Insert *insert)
{
	Oid relid = linitial_oid(fuse_operator_plan(&insert->op)->custom_private);
	CommandId cid = insert->op.css.ss.ps.state->es_output_cid;
	Relation rel;

	if (insert->has_begun)
		return;
	insert->has_begun = true;
	if (!OidIsValid(relid))
	{
		if (!fuse_context.fills_new_table)
			return;
		relid = fuse_context.created_relation;
		cid = GetCurrentCommandId(true);
	}
	rel = table_open(relid, NoLock);
	if (fuse_load_suits(rel))
		insert->load = fuse_load_begin(rel, cid);
	table_close(rel, NoLock);
}

static void
end_load(Insert *insert)
{
	insert->inserted = fuse_load_end(insert->load);
	insert->op.css.ss.ps.state->es_processed += insert->inserted;
	insert->load = NULL;
}

static void
export_load(Insert *insert)
{
	FuseTeam *team = insert->op.team;
	Export *export = &exports_of(team)[team->member];
	StringInfoData out;

	initStringInfo(&out);
	fuse_load_export(insert->load, &out);
	insert->load = NULL;
	*export = (Export){dsa_allocate(team->area, out.len + 1), out.len};
	memcpy(dsa_get_address(team->area, export->data), out.data, out.len);
}

static FuseBatch *
next_declined(FuseOperator *op)
{
	Insert *insert = (Insert *) op;
	FuseBatch *batch;

	begin_load(insert);
	if (insert->load == NULL || insert->passes_rows)
		return fuse_input_next(insert->input);

	do
		batch = fuse_input_next(insert->input);
	while (batch != NULL && fuse_load_add(insert->load, batch, NULL));

	insert->passes_rows = true;
	if (op->team == NULL)
		end_load(insert);
	else if (IsParallelWorker())
		export_load(insert);
	else
		fuse_load_seal(insert->load);
	return batch;
}

static void
rescan_insert(FuseOperator *op)
{
	elog(ERROR, "Fuse Insert cannot be rescanned");
}

static void
end_insert(FuseOperator *op)
{
	if (((Insert *) op)->load != NULL)
		elog(ERROR, "Fuse Insert was not run to its end");
}

static void
explain_insert(FuseOperator *op, List *context, ExplainState *es)
{
	if (es->analyze)
		ExplainPropertyUInteger("Rows Loaded", NULL, ((Insert *) op)->inserted, es);
}

/* ---- Parallel plans ---- */

static Size
shared_size(FuseOperator *op, int members)
{
	Insert *insert = (Insert *) op;

	begin_load(insert);
	if (insert->load != NULL)
		insert->ticket = fuse_load_share(insert->load, members);
	return members * sizeof(Export) +
		   (insert->ticket != NULL ? insert->ticket->size : sizeof(FuseLoadTicket));
}

static void
share_insert(FuseOperator *op, bool again)
{
	const FuseLoadTicket *ticket = ((Insert *) op)->ticket;

	memset(op->team->memory, 0, op->team->size * sizeof(Export) + sizeof(Size));
	if (ticket != NULL)
		memcpy(ticket_of(op->team), ticket, ticket->size);
}

static void
attach_insert(FuseOperator *op)
{
	Insert *insert = (Insert *) op;
	MemoryContext caller = MemoryContextSwitchTo(op->css.ss.ps.state->es_query_cxt);

	insert->has_begun = true;
	if (ticket_of(op->team)->size > 0)
	{
		insert->load = fuse_load_join(ticket_of(op->team));
		exports_of(op->team)[op->team->member].is_due = true;
	}
	MemoryContextSwitchTo(caller);
}

static void
detach_insert(FuseOperator *op)
{
	Insert *insert = (Insert *) op;
	FuseTeam *team = op->team;

	if (insert->load == NULL || IsParallelWorker())
		return;
	for (const Export *export = exports_of(team); export < exports_of(team) + team->size; export ++)
	{
		if (export->is_due)
			elog(ERROR, "a worker of Fuse Insert has not finished");
		if (export->len > 0)
			fuse_load_import(insert->load, dsa_get_address(team->area, export->data), export->len);
	}
	end_load(insert);
}

const FuseOperatorMethods fuse_insert_methods = {
	.plan = FUSE_OPERATOR_PLAN("Fuse Insert"),
	.state_size = sizeof(Insert),
	.begin = begin_insert,
	.next = next_declined,
	.rescan = rescan_insert,
	.end = end_insert,
	.explain = explain_insert,
	.shared_size = shared_size,
	.share = share_insert,
	.attach = attach_insert,
	.detach = detach_insert,
};
