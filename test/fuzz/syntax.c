/*
 * syntax.c
 *		The fuzzer of the SQL front end.  An input is SQL text.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/analyze.h"

#include "fuzz.h"
#include "syntax/cursor.h"
#include "syntax/redirect.h"
#include "syntax/reparse.h"

typedef struct Parse
{
	FuseParser parser;
	const char *text;
	RawParseMode mode;
	List *statements;
} Parse;

static FuseParser stock_parser = NULL;

REPLACE(fuse_redirect);

/* Learns the way to the stock parser. */
const char *
fuzz_fuse_redirect(pg_funcptr_t function, pg_funcptr_t replacement, pg_funcptr_t *original)
{
	const char *failure = real_fuse_redirect(function, replacement, original);

	stock_parser = (FuseParser) *original;
	return failure;
}

/* Runs a parser. */
static void
parse(void *arg)
{
	Parse *run = arg;

	run->statements = run->parser(run->text, run->mode);
}

/* Has the server's analysis walk the trees that we have made. */
static void
analyze(void *arg)
{
	Parse *run = arg;
	ListCell *cell;

	foreach(cell, run->statements)
		if (!IsA(lfirst_node(RawStmt, cell)->stmt, PLAssignStmt))
			parse_analyze_fixedparams(lfirst(cell), run->text, NULL, 0, NULL);
}

/* Insists on the stock grammar's trees, but for SHOW STREAMS. */
static void
compare_trees(const List *stock, const List *ours)
{
	FUZZ_REQUIRE(list_length(stock) == list_length(ours));
	for (int i = 0; i < list_length(stock); i++)
	{
		Node *item = list_nth(stock, i); /* or a type's name */
		Node *stmt = IsA(item, RawStmt) ? ((RawStmt *) item)->stmt : item;

		if (!IsA(stmt, VariableShowStmt) ||
			strcmp(((VariableShowStmt *) stmt)->name, "streams") != 0)
			FUZZ_REQUIRE(equal(item, list_nth(ours, i)));
	}
}

/* Parses text with both parsers. */
static void
try_mode(const char *text, RawParseMode mode)
{
	Parse stock = {stock_parser, text, mode};
	Parse ours = {raw_parser, text, mode};
	ErrorData *stock_error = fuzz_try(parse, &stock);
	ErrorData *error = fuzz_try(parse, &ours);

	if (stock_error == NULL)
	{
		FUZZ_REQUIRE(error == NULL);
		compare_trees(stock.statements, ours.statements);
	}
	else if (error != NULL)
	{
		FUZZ_REQUIRE(error->cursorpos <= pg_mbstrlen(text) + 1);
		FUZZ_REQUIRE(pg_verifymbstr(error->message, strlen(error->message), true));
	}
	else
	{
		FUZZ_REQUIRE(fuse_cursor_open(text)->scan_error == NULL);

		/* The plan cache copies them. */
		FUZZ_REQUIRE(equal(copyObject(ours.statements), ours.statements));
		fuzz_try(analyze, &ours);
	}
}

/* Parses text as statements, and as one of the fragments that PL/pgSQL asks for. */
void
fuzz_syntax(FuseBytes input)
{
	char *text = pnstrdup(input.data, input.len);

	FUZZ_REQUIRE(stock_parser != NULL);

	/* The server checks this before it parses. */
	if (!pg_verifymbstr(text, strlen(text), true))
		return;
	try_mode(text, RAW_PARSE_DEFAULT);
	try_mode(text, RAW_PARSE_TYPE_NAME + input.len % RAW_PARSE_PLPGSQL_ASSIGN3);
}
