/*
 * streams.c
 *		The grammar of the statements on streams.
 */
#include "postgres.h"

#include "command/statement.h"
#include "syntax/streams.h"

/* Raises an error if a clause comes next that Snowflake's CREATE STREAM has and ours lacks. */
static void
refuse_unsupported(const FuseCursor *cursor)
{
	static const char *const clauses[] = {"AT", "BEFORE", "CLONE", "COPY GRANTS",
										  "SHOW_INITIAL_ROWS"};

	for (int i = 0; i < lengthof(clauses); i++)
		if (fuse_cursor_sees(cursor, clauses[i]))
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("%s is not supported in CREATE STREAM", clauses[i]),
							fuse_cursor_errposition(cursor, fuse_cursor_location(cursor))));
}

/* Passes "NAME =" if that option comes next.  It may do so only once. */
static bool
accept_option(FuseCursor *cursor, const char *name, bool *seen)
{
	int location = fuse_cursor_location(cursor);

	if (!fuse_cursor_accept(cursor, name))
		return false;
	if (*seen)
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR), errmsg("%s specified more than once", name),
						fuse_cursor_errposition(cursor, location)));
	*seen = true;
	fuse_cursor_expect(cursor, "=");
	return true;
}

/* The options that end CREATE STREAM, in any order. */
static void
parse_stream_options(FuseCursor *cursor, FuseStreamDefinition *definition)
{
	bool seen_append_only = false;
	bool seen_comment = false;

	while (!fuse_cursor_at_statement_end(cursor))
	{
		refuse_unsupported(cursor);
		if (accept_option(cursor, "APPEND_ONLY", &seen_append_only))
			definition->append_only = fuse_cursor_boolean(cursor);
		else if (accept_option(cursor, "COMMENT", &seen_comment))
			definition->comment = fuse_cursor_string(cursor);
		else
			fuse_cursor_fail(cursor, "APPEND_ONLY, COMMENT or the end of the statement");
	}
}

/* CREATE [OR REPLACE] STREAM [IF NOT EXISTS] name ON TABLE name [option = value ...] */
Node *
fuse_parse_create_stream(FuseCursor *cursor)
{
	FuseStreamDefinition definition = {0};
	int location;

	fuse_cursor_expect(cursor, "CREATE");
	definition.or_replace = fuse_cursor_accept(cursor, "OR REPLACE");
	fuse_cursor_expect(cursor, "STREAM");

	location = fuse_cursor_location(cursor);
	definition.if_not_exists = fuse_cursor_sees(cursor, "IF NOT");
	if (definition.if_not_exists)
		fuse_cursor_expect(cursor, "IF NOT EXISTS");
	if (definition.or_replace && definition.if_not_exists)
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
						errmsg("OR REPLACE and IF NOT EXISTS cannot be used together"),
						fuse_cursor_errposition(cursor, location)));

	definition.name = fuse_cursor_relation(cursor, "a stream name");
	refuse_unsupported(cursor);
	fuse_cursor_expect(cursor, "ON TABLE");
	definition.source = fuse_cursor_relation(cursor, "a table name");
	parse_stream_options(cursor, &definition);
	return fuse_carry_create_stream(&definition);
}

/* DROP STREAM [IF EXISTS] name [CASCADE | RESTRICT] */
Node *
fuse_parse_drop_stream(FuseCursor *cursor)
{
	DropBehavior behavior = DROP_RESTRICT;
	RangeVar *name;
	bool if_exists;

	fuse_cursor_expect(cursor, "DROP STREAM");
	if_exists = fuse_cursor_accept(cursor, "IF EXISTS");
	name = fuse_cursor_relation(cursor, "a stream name");

	if (fuse_cursor_accept(cursor, "CASCADE"))
		behavior = DROP_CASCADE;
	else if (!fuse_cursor_accept(cursor, "RESTRICT") && !fuse_cursor_at_statement_end(cursor))
		fuse_cursor_fail(cursor, "CASCADE, RESTRICT or the end of the statement");
	if (!fuse_cursor_at_statement_end(cursor))
		fuse_cursor_fail(cursor, "the end of the statement");
	return fuse_carry_drop_stream(name, if_exists, behavior);
}
