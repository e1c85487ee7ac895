/*
 * tables.c
 *		The grammar of the statements on tables, their maintenance and their settings.
 *
 * Most of CREATE TABLE and of SET GLOBAL is stock SQL.  Those blank our words in a copy of the
 * statement, have that parsed, and amend the result.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/namespace.h"
#include "nodes/makefuncs.h"

#include "catalog/options.h"
#include "command/common/raw.h"
#include "command/maintenance/purge.h"
#include "command/maintenance/recluster.h"
#include "command/maintenance/settings.h"
#include "command/statement.h"
#include "command/table/create.h"
#include "syntax/reparse.h"
#include "syntax/tables.h"

/* What CREATE TABLE has beyond the stock grammar. */
typedef struct TableClauses
{
	char *stock; /* the text, with these blanked */
	bool or_replace;
	bool copy_grants;
	bool engine;
	List *options;
} TableClauses;

/* Blanks from a byte offset up to the next token. */
static void
blank_since(char *copy, int start, const FuseCursor *cursor)
{
	memset(copy + start, ' ', fuse_cursor_location(cursor) - start);
}

/* Passes the rest of the statement, and returns the byte offset of its end. */
static int
skip_statement(FuseCursor *cursor)
{
	while (!fuse_cursor_at_statement_end(cursor))
		fuse_cursor_skip_group(cursor);
	return fuse_cursor_location(cursor);
}

/* [toast.]name, as yet without a value. */
static DefElem *
parse_any_option_name(FuseCursor *cursor)
{
	int location = fuse_cursor_location(cursor);
	char *space = fuse_cursor_accept(cursor, "TOAST .") ? pstrdup("toast") : NULL;

	return makeDefElemExtended(space, fuse_cursor_identifier(cursor, "an option"), NULL,
							   DEFELEM_UNSPEC, location);
}

/* name = value */
static DefElem *
parse_option(FuseCursor *cursor)
{
	DefElem *def = parse_any_option_name(cursor);

	fuse_cursor_expect(cursor, "=");
	def->arg = (Node *) makeString(fuse_cursor_value(cursor));
	return def;
}

/* Whether name = value comes next.  Stock clauses have no bare "=". */
static bool
sees_option(FuseCursor cursor)
{
	if (fuse_cursor_sees(&cursor, "("))
		return false;
	(void) fuse_cursor_accept(&cursor, "TOAST .");
	fuse_cursor_skip(&cursor);
	return fuse_cursor_sees(&cursor, "=");
}

/* The (expression, ...) of CLUSTER BY, as the option that stores it. */
static DefElem *
parse_cluster_key(FuseCursor *cursor)
{
	int start;
	char *key;

	fuse_cursor_expect(cursor, "(");
	start = fuse_cursor_location(cursor);
	if (fuse_cursor_sees(cursor, ")"))
		fuse_cursor_fail(cursor, "an expression");
	while (!fuse_cursor_sees(cursor, ")"))
	{
		if (fuse_cursor_at_statement_end(cursor))
			fuse_cursor_fail(cursor, "\")\"");
		fuse_cursor_skip_group(cursor);
	}
	key = fuse_cursor_text_since(cursor, start);
	fuse_cursor_skip(cursor);
	return makeDefElem(pstrdup("cluster_by"), (Node *) makeString(key), start);
}

/* Passes COPY GRANTS, if it comes next. */
static bool
accept_copy_grants(FuseCursor *cursor, TableClauses *clauses)
{
	int location = fuse_cursor_location(cursor);

	if (!fuse_cursor_accept(cursor, "COPY GRANTS"))
		return false;
	if (!clauses->or_replace)
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR), errmsg("COPY GRANTS needs OR REPLACE"),
						fuse_cursor_errposition(cursor, location)));
	clauses->copy_grants = true;
	blank_since(clauses->stock, location, cursor);
	return true;
}

/* Passes ENGINE, CLUSTER BY or an option, if one comes next. */
static bool
accept_table_clause(FuseCursor *cursor, TableClauses *clauses)
{
	FuseCursor ahead;

	if (fuse_cursor_accept(cursor, "CLUSTER BY"))
		clauses->options = lappend(clauses->options, parse_cluster_key(cursor));
	else if (fuse_cursor_accept(cursor, "ENGINE ="))
	{
		ahead = *cursor;
		if (pg_strcasecmp(fuse_cursor_value(cursor), "fuse") != 0)
			fuse_cursor_fail(&ahead, "FUSE, the only engine");
		clauses->engine = true;
	}
	else if (sees_option(*cursor))
		clauses->options = lappend(clauses->options, parse_option(cursor));
	else
		return false;

	ahead = *cursor;
	if (fuse_cursor_accept(&ahead, ",") && !fuse_cursor_at_statement_end(&ahead))
		*cursor = ahead;
	return true;
}

/* Whether a list of column definitions comes next, rather than one of names or none. */
static bool
sees_definitions(FuseCursor cursor)
{
	if (!fuse_cursor_accept(&cursor, "("))
		return false;
	do
		fuse_cursor_skip(&cursor);
	while (fuse_cursor_accept(&cursor, ","));
	return !fuse_cursor_sees(&cursor, ")");
}

/* Makes a stock CREATE TABLE [AS] one of a fuse table with the options. */
static void
amend_create(Node *stmt, List *options)
{
	CreateStmt *create = IsA(stmt, CreateStmt) ? (CreateStmt *) stmt : NULL;
	IntoClause *into = create ? NULL : castNode(CreateTableAsStmt, stmt)->into;
	char **method = create ? &create->accessMethod : &into->accessMethod;
	List **with = create ? &create->options : &into->options;

	if (*method != NULL && strcmp(*method, "fuse") != 0)
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR),
				 errmsg("a fuse table cannot use access method \"%s\"", *method),
				 errdetail("OR REPLACE, ENGINE, CLUSTER BY or an option makes a fuse table.")));
	*method = pstrdup("fuse");
	*with = list_concat(*with, options);
}

/* Reads up to the table's name.  Returns false if something else is being created. */
static bool
accept_create_table(FuseCursor *cursor, TableClauses *clauses)
{
	int location;

	fuse_cursor_expect(cursor, "CREATE");
	location = fuse_cursor_location(cursor);
	clauses->or_replace = fuse_cursor_accept(cursor, "OR REPLACE");
	while (fuse_cursor_sees(cursor, "TEMP") || fuse_cursor_sees(cursor, "TEMPORARY") ||
		   fuse_cursor_sees(cursor, "LOCAL") || fuse_cursor_sees(cursor, "UNLOGGED"))
		fuse_cursor_skip(cursor);
	if (!fuse_cursor_accept(cursor, "TABLE"))
		return false;
	if (fuse_cursor_accept(cursor, "IF NOT EXISTS") && clauses->or_replace)
		ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
						errmsg("OR REPLACE and IF NOT EXISTS cannot be used together"),
						fuse_cursor_errposition(cursor, location)));
	return true;
}

/*
 * CREATE [OR REPLACE] TABLE [IF NOT EXISTS] name [(column, ...)]
 *     [ENGINE = FUSE] [CLUSTER BY (expression, ...)] [option = value ...] [COPY GRANTS] [AS query]
 */
Node *
fuse_parse_create_table(FuseCursor *cursor)
{
	FuseCursor first = *cursor;
	int start = fuse_cursor_location(cursor);
	TableClauses clauses = {0};
	Node *query = NULL;
	Node *create;
	bool defines_columns;
	bool is_fuse;
	int end;

	if (!accept_create_table(cursor, &clauses) || fuse_cursor_at_statement_end(cursor))
		return NULL;
	clauses.stock = pstrdup(cursor->text);
	if (clauses.or_replace)
	{
		fuse_cursor_expect(&first, "CREATE OR REPLACE");
		blank_since(clauses.stock, start + strlen("CREATE"), &first);
	}
	do
		fuse_cursor_skip(cursor);
	while (fuse_cursor_accept(cursor, "."));
	(void) accept_copy_grants(cursor, &clauses);
	defines_columns = sees_definitions(*cursor);

	/* Mistakes in the stock clauses are left for the stock grammar to report. */
	for (int depth = 0; !fuse_cursor_at_end(cursor) && !fuse_cursor_at_statement_end(cursor);)
	{
		int location = fuse_cursor_location(cursor);

		if (depth == 0 && fuse_cursor_sees(cursor, "AS"))
			break;
		if (depth == 0 && accept_copy_grants(cursor, &clauses))
			continue;
		if (depth == 0 && accept_table_clause(cursor, &clauses))
			blank_since(clauses.stock, location, cursor);
		else
		{
			depth += fuse_cursor_sees(cursor, "(") - fuse_cursor_sees(cursor, ")");
			fuse_cursor_skip(cursor);
		}
	}

	is_fuse = clauses.or_replace || clauses.engine || clauses.options != NIL;
	end = fuse_cursor_location(cursor);
	if (defines_columns && fuse_cursor_accept(cursor, "AS"))
	{
		FuseCursor at_query = *cursor;
		int query_start = fuse_cursor_location(cursor);

		if (fuse_cursor_at_statement_end(cursor))
			fuse_cursor_fail(cursor, "a query");
		query =
			fuse_reparse_statement(cursor->text, cursor->text, query_start, skip_statement(cursor));
		if (!IsA(query, SelectStmt))
			fuse_cursor_fail(&at_query, "a query");
	}
	else if (is_fuse)
		end = skip_statement(cursor);
	else
	{
		pfree(clauses.stock);
		return NULL;
	}

	create = fuse_reparse_statement(cursor->text, clauses.stock, start, end);
	pfree(clauses.stock);
	if (is_fuse)
		amend_create(create, clauses.options);
	if (clauses.or_replace || query != NULL)
		return fuse_carry_create_table(create, query, clauses.or_replace, clauses.copy_grants);
	return create;
}

/* A table's name as a regclass that is looked up at each execution. */
static Node *
table_argument(const RangeVar *name)
{
	Node *quoted = fuse_raw_string(NameListToQuotedString(fuse_name_parts(name)));

	return fuse_raw_cast(fuse_raw_cast(quoted, "text"), "regclass");
}

/* The [LIMIT n] that ends a statement; NULL if there is none. */
static char *
parse_limit(FuseCursor *cursor)
{
	char *limit = fuse_cursor_accept(cursor, "LIMIT") ? fuse_cursor_value(cursor) : NULL;

	fuse_cursor_expect_end(cursor);
	return limit;
}

/* What follows RECLUSTER: [FINAL] [WHERE condition] [LIMIT n] */
static Node *
parse_recluster(FuseCursor *cursor, RangeVar *name, bool if_exists)
{
	bool final = fuse_cursor_accept(cursor, "FINAL");
	char *condition = NULL;
	Node *parsed = NULL;

	if (fuse_cursor_accept(cursor, "WHERE"))
	{
		int start = fuse_cursor_location(cursor);

		do
			fuse_cursor_skip_group(cursor);
		while (!fuse_cursor_at_statement_end(cursor) && !fuse_cursor_sees(cursor, "LIMIT"));
		condition = fuse_cursor_text_since(cursor, start);
		parsed = fuse_cursor_expression_since(cursor, start);
	}
	return fuse_carry_recluster(name, if_exists, final, condition, parsed, parse_limit(cursor));
}

/* An option's name in UNSET OPTIONS.  Unlike RESET, that doesn't let a misspelt one pass. */
static DefElem *
parse_option_name(FuseCursor *cursor)
{
	FuseCursor start = *cursor;
	DefElem *def = parse_any_option_name(cursor);

	if (!fuse_option_is_known(def) && AlterTableGetRelOptionsLockLevel(list_make1(def)) == NoLock)
		fuse_cursor_fail(&start, psprintf("one of %s", fuse_option_names()));
	return def;
}

/* (item, ...), where the commas are optional. */
static List *
parse_option_list(FuseCursor *cursor, DefElem *(*parse_item)(FuseCursor *cursor))
{
	List *items = NIL;

	fuse_cursor_expect(cursor, "(");
	do
		items = lappend(items, parse_item(cursor));
	while (fuse_cursor_accept(cursor, ",") || !fuse_cursor_accept(cursor, ")"));
	return items;
}

/* The same without parentheses, up to the statement's end. */
static List *
parse_bare_options(FuseCursor *cursor, DefElem *(*parse_item)(FuseCursor *cursor))
{
	List *items = NIL;

	do
		items = lappend(items, parse_item(cursor));
	while (fuse_cursor_accept(cursor, ",") || !fuse_cursor_at_statement_end(cursor));
	return items;
}

/*
 * ALTER {TABLE | MATERIALIZED VIEW} [IF EXISTS] [ONLY] name
 *     {SET | UNSET | CLUSTER BY | DROP CLUSTER KEY | RECLUSTER | PURGE HISTORY} ...
 */
Node *
fuse_parse_alter_table(FuseCursor *cursor)
{
	AlterTableStmt *stmt = makeNode(AlterTableStmt);
	AlterTableCmd *cmd = makeNode(AlterTableCmd);
	List *options;
	bool only;

	stmt->objtype =
		fuse_cursor_accept(cursor, "ALTER MATERIALIZED VIEW") ? OBJECT_MATVIEW : OBJECT_TABLE;
	if (stmt->objtype == OBJECT_TABLE)
		fuse_cursor_expect(cursor, "ALTER TABLE");
	stmt->missing_ok = fuse_cursor_accept(cursor, "IF EXISTS");
	only = stmt->objtype == OBJECT_TABLE && fuse_cursor_accept(cursor, "ONLY");
	if (!fuse_cursor_sees_name(cursor))
		return NULL;
	stmt->relation = fuse_cursor_relation(cursor, "a table name");
	stmt->relation->inh = !only;
	if (fuse_cursor_accept(cursor, "RECLUSTER"))
		return parse_recluster(cursor, stmt->relation, stmt->missing_ok);
	if (fuse_cursor_accept(cursor, "PURGE HISTORY"))
	{
		fuse_cursor_expect_end(cursor);
		return fuse_carry_purge(stmt->relation, stmt->missing_ok);
	}

	if (fuse_cursor_accept(cursor, "SET OPTIONS"))
		options = parse_option_list(cursor, parse_option);
	else if (fuse_cursor_accept(cursor, "UNSET OPTIONS"))
		options = parse_option_list(cursor, parse_option_name);
	else if (fuse_cursor_accept(cursor, "CLUSTER BY"))
		options = list_make1(parse_cluster_key(cursor));
	else if (fuse_cursor_accept(cursor, "DROP CLUSTER KEY"))
		options = list_make1(makeDefElem(pstrdup("cluster_by"), NULL, -1));
	else if (fuse_cursor_accept(cursor, "UNSET"))
		options = parse_bare_options(cursor, parse_option_name);
	else if (fuse_cursor_accept(cursor, "SET") && sees_option(*cursor))
		options = parse_bare_options(cursor, parse_option);
	else
		return NULL;
	fuse_cursor_expect_end(cursor);

	cmd->subtype = linitial_node(DefElem, options)->arg ? AT_SetRelOptions : AT_ResetRelOptions;
	cmd->def = (Node *) options;
	stmt->cmds = list_make1(cmd);
	return (Node *) stmt;
}

/* OPTIMIZE TABLE name {COMPACT [SEGMENT] | PURGE | ALL} [LIMIT n] */
Node *
fuse_parse_optimize(FuseCursor *cursor)
{
	static const char *const actions[] = {"compact segment", "compact", "purge", "all"};
	RangeVar *name;

	fuse_cursor_expect(cursor, "OPTIMIZE TABLE");
	name = fuse_cursor_relation(cursor, "a table name");
	for (int i = 0; i < lengthof(actions); i++)
		if (fuse_cursor_accept(cursor, actions[i]))
			return fuse_carry_optimize(
				name, fuse_raw_call("optimize",
									list_make3(table_argument(name), fuse_raw_string(actions[i]),
											   fuse_raw_string(parse_limit(cursor)))));
	fuse_cursor_fail(cursor, "COMPACT, PURGE or ALL");
}

/* VACUUM TABLE name [DRY RUN] */
Node *
fuse_parse_vacuum(FuseCursor *cursor)
{
	CallStmt *call = makeNode(CallStmt);
	Node *table;
	Node *dry_run;

	fuse_cursor_expect(cursor, "VACUUM TABLE");
	table = table_argument(fuse_cursor_relation(cursor, "a table name"));
	dry_run = fuse_raw_string(fuse_cursor_accept(cursor, "DRY RUN") ? "true" : "false");
	fuse_cursor_expect_end(cursor);
	call->funccall = fuse_raw_call("vacuum", list_make2(table, dry_run));
	return (Node *) call;
}

/* SHOW CREATE TABLE name */
Node *
fuse_parse_show_create(FuseCursor *cursor)
{
	Node *table;

	fuse_cursor_expect(cursor, "SHOW CREATE TABLE");
	table = table_argument(fuse_cursor_relation(cursor, "a table name"));
	fuse_cursor_expect_end(cursor);
	return fuse_raw_select_from(fuse_raw_call("show_create_table", list_make1(table)));
}

/* SET GLOBAL name {= | TO} {value | DEFAULT} */
Node *
fuse_parse_set_global(FuseCursor *cursor)
{
	int start = fuse_cursor_location(cursor);
	FuseCursor at_name;
	VariableSetStmt *set;
	char *stock;

	fuse_cursor_expect(cursor, "SET GLOBAL");
	if (!fuse_cursor_sees_name(cursor))
		return NULL;
	at_name = *cursor;
	stock = pstrdup(cursor->text);
	blank_since(stock, start + strlen("SET"), cursor);
	(void) fuse_cursor_relation(cursor, "a setting");
	if (!fuse_cursor_accept(cursor, "TO"))
		fuse_cursor_expect(cursor, "=");

	set = (VariableSetStmt *) fuse_reparse_statement(cursor->text, stock, start,
													 skip_statement(cursor));
	pfree(stock);
	if (!IsA(set, VariableSetStmt))
		fuse_cursor_fail(&at_name, "a setting");
	return fuse_carry_set_global(set);
}
