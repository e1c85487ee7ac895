/*
 * link.c
 *		A stock Sort can tell the operators under it which rows it would throw away,
 *		and a scan by index can tell its slot which columns it uses.  Plans have no place to say so,
 *		and so the nodes are linked after ExecutorStart.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "executor/fetch_columns.h"
#include "executor/pushdown.h"
#include "planner/link.h"

static bool
link_nodes(PlanState *node, void *context)
{
	fuse_fetch_columns_link(node);
	if (fuse_enable_vectorization && IsA(node, SortState))
		fuse_push_bound((SortState *) node);
	return planstate_tree_walker(node, link_nodes, context);
}

void
fuse_link_nodes(QueryDesc *query, int flags)
{
	MemoryContext caller;

	if ((flags & EXEC_FLAG_EXPLAIN_ONLY) != 0)
		return;
	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	link_nodes(query->planstate, NULL);
	MemoryContextSwitchTo(caller);
}
