/*
 * points.c
 *		The grammar of points in time.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "parser/parser.h"
#include "utils/builtins.h"

#include "catalog/schema.h"
#include "syntax/from.h"
#include "syntax/points.h"

typedef struct PointKind
{
	const char *words;
	char *argument; /* of fuse.at() and fuse.before() */
	char *type;
	Node *(*parse)(FuseCursor *cursor);
} PointKind;

static Node *parse_stream_name(FuseCursor *cursor);

static const PointKind kinds[] = {
	{"( TIMESTAMP =>", "timestamp", "timestamptz", fuse_cursor_last_argument},
	{"( OFFSET =>", "offset", "float8", fuse_cursor_last_argument},
	{"( STATEMENT =>", "statement", "uuid", fuse_cursor_last_argument},
	{"( SNAPSHOT =>", "snapshot", "text", fuse_cursor_last_argument},
	{"( STREAM =>", "stream", "regclass", parse_stream_name},
};

/* A stream's name as a string, or else an expression that gives one. */
static Node *
parse_stream_name(FuseCursor *cursor)
{
	RangeVar *name;
	A_Const *string;
	char *text;

	if (!fuse_cursor_sees_name(cursor))
		return fuse_cursor_last_argument(cursor);

	name = fuse_cursor_relation(cursor, "a stream name");
	text = quote_qualified_identifier(name->schemaname, name->relname);
	if (name->catalogname != NULL)
		text = psprintf("%s.%s", quote_identifier(name->catalogname), text);
	string = makeNode(A_Const);
	string->val.sval = *makeString(text);
	string->location = name->location;
	return (Node *) string;
}

/* The kind of the point that comes next, or NULL. */
static const PointKind *
find_kind(const FuseCursor *cursor)
{
	for (int i = 0; i < lengthof(kinds); i++)
		if (fuse_cursor_sees(cursor, kinds[i].words))
			return &kinds[i];
	return NULL;
}

/* The name of something in schema "fuse". */
static List *
fuse_name(const char *name)
{
	return list_make2(makeString(pstrdup(FUSE_SCHEMA)), makeString(pstrdup(name)));
}

bool
fuse_sees_point(const FuseCursor *cursor)
{
	return find_kind(cursor) != NULL;
}

Node *
fuse_parse_point(FuseCursor *cursor, bool before)
{
	const PointKind *kind = find_kind(cursor);
	int location = fuse_cursor_location(cursor);
	NamedArgExpr *argument = makeNode(NamedArgExpr);
	TypeCast *cast = makeNode(TypeCast);

	if (kind == NULL)
	{
		fuse_cursor_expect(cursor, "(");
		fuse_cursor_fail(cursor, "TIMESTAMP, OFFSET, STATEMENT, SNAPSHOT or STREAM, and \"=>\"");
		pg_unreachable();
	}
	fuse_cursor_expect(cursor, kind->words);

	/* The cast lets a driver bind any point as text. */
	cast->location = argument->location = fuse_cursor_location(cursor);
	cast->arg = kind->parse(cursor);
	cast->typeName = SystemTypeName(kind->type);
	fuse_cursor_expect(cursor, ")");

	argument->arg = (Expr *) cast;
	argument->name = kind->argument;
	argument->argnumber = -1;
	return (Node *) makeFuncCall(fuse_name(before ? "before" : "at"), list_make1(argument),
								 COERCE_EXPLICIT_CALL, location);
}

Node *
fuse_accept_point(FuseCursor *cursor)
{
	bool before = fuse_cursor_accept(cursor, "BEFORE");

	return before || fuse_cursor_accept(cursor, "AT") ? fuse_parse_point(cursor, before) : NULL;
}

/* The node is "TABLESAMPLE fuse.past(point)", located at the table's name until it is attached. */
Node *
fuse_parse_past(FuseCursor *cursor)
{
	int table = fuse_cursor_name_before(cursor);
	FuseCursor ahead = *cursor;
	RangeTableSample *sample;

	/* In stock SQL these words begin an alias, or a call of a function. */
	fuse_cursor_skip(&ahead);
	if (table < 0 || !(fuse_sees_point(&ahead) || fuse_cursor_sees(&ahead, "( OFFSET")))
		return NULL;

	sample = makeNode(RangeTableSample);
	sample->method = fuse_name("past");
	sample->args = list_make1(fuse_accept_point(cursor));
	sample->location = table;
	return (Node *) sample;
}

bool
fuse_attach_past(RawStmt *raw, Node *node)
{
	RangeTableSample *sample = castNode(RangeTableSample, node);
	Node **place = fuse_find_from_item(raw, sample->location);

	if (place == NULL)
		return false;
	sample->relation = *place;
	*place = node;
	return true;
}
