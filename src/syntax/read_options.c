/*
 * read_options.c
 *		Turns WITH CONSUME and WITH (consume = ..., max_batch_size = ...) into their plain form.
 *
 * The call's first argument has the location of the stream's name, by which it finds the name in
 * the stock parse tree.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"

#include "compat.h"
#include "syntax/from.h"
#include "syntax/nodes.h"
#include "syntax/read_options.h"

/* The most tokens in "database.schema.name AS alias". */
#define MAX_NAME_TOKENS 7

/* The state of a walk in search of the stream's name. */
typedef struct Attachment
{
	FuncCall *call;
	Node **condition; /* of the innermost query around the node in hand */
} Attachment;

/* The location of the name, perhaps with an alias, that ends at the cursor; -1 if there is none. */
static int
name_location(const FuseCursor *cursor)
{
	static const char *const openers[] = {"FROM", "JOIN", "USING", "TABLE", "ONLY", ",", "("};
	FuseCursor back = *cursor;

	while (back.next > 0 && cursor->next - back.next <= MAX_NAME_TOKENS)
	{
		int location = fuse_cursor_location(&back);

		back.next--;
		for (int i = 0; i < lengthof(openers); i++)
			if (fuse_cursor_sees(&back, openers[i]))
				return back.next + 1 < cursor->next ? location : -1;
	}
	return -1;
}

/* Passes the value of "consume".  As expressions, 1 would be an integer and "off" a column. */
static Node *
parse_boolean(FuseCursor *cursor)
{
	static const char *const words[] = {"true", "false", "on", "off", "1", "0"};
	int start = fuse_cursor_location(cursor);
	FuseCursor ahead = *cursor;
	char *token;

	if (fuse_cursor_at_statement_end(cursor))
		fuse_cursor_fail(cursor, "a value");
	fuse_cursor_skip(&ahead);
	if (!fuse_cursor_sees(&ahead, ",") && !fuse_cursor_sees(&ahead, ")"))
		return fuse_cursor_argument(cursor);

	token = fuse_cursor_text_since(&ahead, start);
	for (int i = 0; i < lengthof(words); i++)
		if (pg_strcasecmp(token, words[i]) == 0 ||
			pg_strcasecmp(token, psprintf("\"%s\"", words[i])) == 0)
			return fuse_make_string(fuse_cursor_value(cursor), start);
	return fuse_cursor_argument(cursor);
}

/* Passes "option = value, ...)", and returns them as named arguments. */
static List *
parse_options(FuseCursor *cursor)
{
	List *args = NIL;

	do
	{
		int location = fuse_cursor_location(cursor);
		bool consume = fuse_cursor_accept(cursor, "CONSUME");

		if (!consume && !fuse_cursor_accept(cursor, "MAX_BATCH_SIZE"))
			fuse_cursor_fail(cursor, "CONSUME or MAX_BATCH_SIZE");
		fuse_cursor_expect(cursor, "=");
		args = lappend(
			args, fuse_make_argument(consume ? "consume" : "max_batch_size",
									 consume ? parse_boolean(cursor) : fuse_cursor_argument(cursor),
									 location));
	} while (fuse_cursor_accept(cursor, ","));
	fuse_cursor_expect(cursor, ")");
	return args;
}

/* Whether stock SQL comes next: a WITH query named "consume". */
static bool
sees_with_query(const FuseCursor *cursor)
{
	return fuse_cursor_sees(cursor, "WITH CONSUME (") ||
		   fuse_cursor_sees(cursor, "WITH CONSUME AS (") ||
		   fuse_cursor_sees(cursor, "WITH CONSUME AS MATERIALIZED") ||
		   fuse_cursor_sees(cursor, "WITH CONSUME AS NOT");
}

Node *
fuse_parse_read_options(FuseCursor *cursor)
{
	int location = fuse_cursor_location(cursor);
	int name = name_location(cursor);
	List *args;

	if (name < 0 || sees_with_query(cursor))
		return NULL;
	if (fuse_cursor_accept(cursor, "WITH CONSUME"))
		args =
			list_make1(fuse_make_argument("consume", fuse_make_string("true", location), location));
	else
	{
		fuse_cursor_expect(cursor, "WITH (");
		args = parse_options(cursor);
	}
	return fuse_make_call("read_stream", lcons(fuse_make_string("", name), args), location);
}

/* Where a raw query keeps its condition; NULL for any other node. */
static Node **
condition_of(Node *node)
{
	switch (nodeTag(node))
	{
		case T_SelectStmt:
			return &((SelectStmt *) node)->whereClause;
		case T_UpdateStmt:
			return &((UpdateStmt *) node)->whereClause;
		case T_DeleteStmt:
			return &((DeleteStmt *) node)->whereClause;
		case T_MergeStmt:
			return &((MergeStmt *) node)->joinCondition;
		default:
			return NULL;
	}
}

/* Raw tree walker: attaches the call, and returns true, at the stream's name. */
static bool
attach_at_name(Node *node, void *context)
{
	Attachment *attachment = context;
	A_Const *stream = linitial(attachment->call->args);
	Node **condition = attachment->condition;
	Attachment inner = *attachment;

	if (node == NULL)
		return false;
	if (IsA(node, RangeVar) && ((RangeVar *) node)->location == stream->location &&
		condition != NULL)
	{
		RangeVar *name = (RangeVar *) node;
		Node *call = (Node *) attachment->call;

		stream->val.sval.sval = quote_qualified_identifier(name->schemaname, name->relname);
		*condition =
			*condition ? (Node *) makeBoolExpr(AND_EXPR, list_make2(call, *condition), -1) : call;
		return true;
	}
	if (condition_of(node) != NULL)
		inner.condition = condition_of(node);
	return raw_expression_tree_walker(node, attach_at_name, &inner);
}

bool
fuse_attach_read_options(RawStmt *raw, Node *node)
{
	Attachment attachment = {castNode(FuncCall, node)};

	return fuse_search_statement(raw->stmt, attach_at_name, &attachment);
}
