/*
 * changes.c
 *		The grammar of the CHANGES clause and of FLASHBACK.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "catalog/schema.h"
#include "command/flashback.h"
#include "syntax/changes.h"
#include "syntax/from.h"
#include "syntax/points.h"

/* Passes DEFAULT or APPEND_ONLY, and returns it as a constant. */
static Node *
parse_information(FuseCursor *cursor)
{
	A_Const *word = makeNode(A_Const);

	word->location = fuse_cursor_location(cursor);
	if (fuse_cursor_accept(cursor, "DEFAULT"))
		word->val.sval = *makeString("default");
	else if (fuse_cursor_accept(cursor, "APPEND_ONLY"))
		word->val.sval = *makeString("append_only");
	else
		fuse_cursor_fail(cursor, "DEFAULT or APPEND_ONLY");
	return (Node *) word;
}

/* Passes "END (point)" if that comes next; without it the end is a null. */
static Node *
parse_end(FuseCursor *cursor)
{
	A_Const *none;

	if (fuse_cursor_sees(cursor, "END ("))
	{
		fuse_cursor_skip(cursor);
		return fuse_parse_point(cursor, false);
	}
	none = makeNode(A_Const);
	none->isnull = true;
	none->location = -1;
	return (Node *) none;
}

/* The node is "TABLESAMPLE fuse.changes(...)", located at the table's name. */
Node *
fuse_parse_changes(FuseCursor *cursor)
{
	int table = fuse_cursor_name_before(cursor);
	RangeTableSample *sample;
	Node *information;
	Node *start;

	/* In stock SQL the word is an alias, or the name of a function. */
	if (table < 0 || !fuse_cursor_accept(cursor, "CHANGES ( INFORMATION =>"))
		return NULL;
	information = parse_information(cursor);
	fuse_cursor_expect(cursor, ")");
	if ((start = fuse_accept_point(cursor)) == NULL)
		fuse_cursor_fail(cursor, "AT or BEFORE");

	sample = makeNode(RangeTableSample);
	sample->method = list_make2(makeString(FUSE_SCHEMA), makeString("changes"));
	sample->args = list_make3(information, start, parse_end(cursor));
	sample->location = table;
	return (Node *) sample;
}

/* Puts the join that exec/changes_clause.h describes in the table's place, under its alias. */
bool
fuse_attach_changes(RawStmt *raw, Node *node)
{
	RangeTableSample *sample = castNode(RangeTableSample, node);
	Node **place = fuse_find_from_item(raw, sample->location);
	RangeFunction *columns = makeNode(RangeFunction);
	JoinExpr *join = makeNode(JoinExpr);
	RangeVar *table;
	FuncCall *call;

	if (place == NULL)
		return false;
	table = castNode(RangeVar, *place);
	call = makeFuncCall(list_make2(makeString(FUSE_SCHEMA), makeString("change_columns")), NIL,
						COERCE_EXPLICIT_CALL, sample->location);
	columns->functions = list_make1(list_make2(call, NIL));
	sample->relation = (Node *) table;

	join->jointype = JOIN_INNER;
	join->larg = node;
	join->rarg = (Node *) columns;
	join->alias = table->alias != NULL ? table->alias : makeAlias(table->relname, NIL);
	table->alias = NULL;
	*place = (Node *) join;
	return true;
}

/* ALTER TABLE name FLASHBACK TO (point) */
Node *
fuse_parse_flashback(FuseCursor *cursor)
{
	FuseCursor ahead;
	RangeVar *table;
	Node *point;

	fuse_cursor_expect(cursor, "ALTER TABLE");
	ahead = *cursor;
	do
	{
		if (fuse_cursor_at_statement_end(&ahead))
			return NULL;
		fuse_cursor_skip(&ahead);
	} while (fuse_cursor_accept(&ahead, "."));
	if (fuse_cursor_sees(cursor, "ONLY") || !fuse_cursor_sees(&ahead, "FLASHBACK"))
		return NULL;

	table = fuse_cursor_relation(cursor, "a table name");
	fuse_cursor_expect(cursor, "FLASHBACK TO");
	point = fuse_parse_point(cursor, false);
	if (!fuse_cursor_at_statement_end(cursor))
		fuse_cursor_fail(cursor, "the end of the statement");
	return fuse_carry_flashback(table, point);
}
