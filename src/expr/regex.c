/*
 * regex.c
 *		Regular expressions are run by PostgreSQL's engine, but only on rows that may match.
 *
 * Each branch of a constant expression is outlined as a LIKE pattern: the literal characters that
 * every match has are kept in their order, and all else becomes "%".  So "^ab[0-9]+c?d" becomes
 * "ab%d%".  A row that fits no outline has no match, and its result is known.  If the outlines lose
 * nothing, as with "ab.*c|^d", a test needs no engine at all.
 *
 * We outline only the syntax that we are sure of, and check none.  The engine gets at least one row
 * of each batch, so it is the one to reject a bad expression.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "expr/characters.h"
#include "expr/node.h"
#include "expr/regex.h"
#include "vector/match.h"
#include "vector/selection.h"

/* The engine might find a longer expression too complex, even if it is all literal. */
#define LONGEST_REGEX 1000

/* What a function returns for a string without a match. */
typedef enum Miss
{
	MISS_FALSE,
	MISS_TRUE,
	MISS_NULL,
	MISS_UNCHANGED
} Miss;

typedef struct RegexFunction
{
	Oid function;
	Miss miss;
	bool has_flags; /* as its last argument */
} RegexFunction;

static const RegexFunction regex_functions[] = {
	{F_TEXTREGEXEQ, MISS_FALSE},
	{F_TEXTREGEXNE, MISS_TRUE},
	{F_BPCHARREGEXEQ, MISS_FALSE},
	{F_BPCHARREGEXNE, MISS_TRUE},
	{F_REGEXP_LIKE_TEXT_TEXT, MISS_FALSE},
	{F_REGEXP_MATCH_TEXT_TEXT, MISS_NULL},
	{F_SUBSTRING_TEXT_TEXT, MISS_NULL},
	{F_REGEXP_REPLACE_TEXT_TEXT_TEXT, MISS_UNCHANGED},
	{F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT, MISS_UNCHANGED, true},
};

#define MOST_ARGS 4

typedef struct RegexNode
{
	FuseNode node;
	Miss miss;
	List *outlines; /* a FuseMatcher for each branch */
	bool decided;	/* they alone give the result */
	FuseMatchMemo *memos;
	FuseCall *call;

	/* The result for all rows.  The node's own has the call's. */
	FuseVector merged;
	void *values;
	uint8 *nulls;
} RegexNode;

/* ---- Outlines ---- */

/* The functions that read a regular expression return the place after what they read, or NULL. */

/* Skips an escape of two characters.  Others can be longer, or refer to groups. */
static const char *
skip_escape(const char *c)
{
	static const char known[] = "dDsSwWmMyYAZnrt !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~";

	return c[1] != '\0' && strchr(known, c[1]) != NULL ? c + 2 : NULL;
}

static const char *
skip_brackets(const char *c)
{
	c += c[1] == '^' ? 2 : 1;
	c += *c == ']';
	while (c != NULL && *c != ']')
	{
		if (*c == '\0' || (c[0] == '[' && (c[1] == '.' || c[1] == '=')))
			return NULL;
		if (c[0] == '[' && c[1] == ':')
		{
			c = strstr(c + 2, ":]");
			c = c ? c + 2 : NULL;
		}
		else
			c = *c == '\\' ? skip_escape(c) : c + 1;
	}
	return c ? c + 1 : NULL;
}

/* Options and comments are refused. */
const char *
fuse_regex_skip_atom(const char *c)
{
	int depth = 0;

	do
	{
		if (*c == '\0' || (c[0] == '(' && c[1] == '?' && strchr(":=!<", c[2]) == NULL))
			return NULL;
		depth += (*c == '(') - (*c == ')');
		if (*c == '\\')
			c = skip_escape(c);
		else if (*c == '[')
			c = skip_brackets(c);
		else
			c += pg_encoding_mblen(GetDatabaseEncoding(), c);
	} while (c != NULL && depth > 0);
	return depth == 0 ? c : NULL;
}

/* Skips a quantifier, if there is one. */
static const char *
skip_quantifier(const char *c)
{
	if (*c == '{')
	{
		if (!isdigit((unsigned char) c[1]))
			return NULL;
		c += 1 + strspn(c + 1, "0123456789,");
		if (*c != '}')
			return NULL;
	}
	else if (*c != '*' && *c != '+' && *c != '?')
		return c;
	return c + 1 + (c[1] == '?');
}

/* Adds an atom and its quantifier to an outline, and clears *exact if that loses something. */
static const char *
outline_piece(const char *atom, StringInfo outline, bool *exact)
{
	const char *quantifier = strchr("*+?{", *atom) ? NULL : fuse_regex_skip_atom(atom);
	const char *end = quantifier ? skip_quantifier(quantifier) : NULL;
	bool literal;

	if (end == NULL)
		return NULL;
	literal = *atom == '\\' ? !isalpha((unsigned char) atom[1]) : strchr(".[(^$", *atom) == NULL;
	if (literal && (end == quantifier || *quantifier == '+'))
	{
		if (*atom == '%' || *atom == '_')
			appendStringInfoChar(outline, '\\');
		appendBinaryStringInfo(outline, atom, (int) (quantifier - atom));
	}
	if (!literal || end != quantifier)
	{
		appendStringInfoChar(outline, '%');
		*exact &= atom[0] == '.' && atom[1] == '*';
	}
	return end;
}

static inline bool
ends_branch(char c)
{
	return c == '\0' || c == '|';
}

/* Outlines up to the next "|".  Without options, "^" and "$" match only at the string's ends. */
static const char *
outline_branch(const char *c, StringInfo outline, bool *exact)
{
	if (*c == '^')
		c++;
	else
		appendStringInfoChar(outline, '%');
	while (c != NULL && !ends_branch(*c))
	{
		if (*c == '$' && ends_branch(c[1]))
			return c + 1;
		c = outline_piece(c, outline, exact);
	}
	appendStringInfoChar(outline, '%');
	return c;
}

/* A matcher for each branch; NIL if one is beyond us, or would let all rows through. */
static List *
outline_regex(const char *c, bool *exact)
{
	List *outlines = NIL;

	*exact = true;
	if (strlen(c) > LONGEST_REGEX)
		return NIL;
	do
	{
		StringInfoData outline;

		initStringInfo(&outline);
		c = outline_branch(c, &outline, exact);
		if (c == NULL || strspn(outline.data, "%") == outline.len)
			return NIL;
		outlines = lappend(outlines, fuse_match_like((FuseBytes){outline.data, outline.len}));
	} while (*c++ == '|');
	return outlines;
}

/* ---- The node ---- */

/* Narrows a selection to the rows that aren't NULL and fit no outline. */
static void
keep_misses(RegexNode *self, const FuseVector *input, FuseSelection *selection)
{
	ListCell *cell;

	foreach(cell, self->outlines)
		fuse_match_select(lfirst(cell), false, &self->memos[foreach_current_index(cell)], input,
						  selection);
}

/* Makes the result of a test, which is "called" for the candidates, or else known from the outlines. */
static void
merge_truths(RegexNode *self, const FuseVector *called, const FuseSelection *candidates)
{
	uint8 *truths = self->values;
	bool miss = self->miss == MISS_TRUE;

	memset(truths, miss, self->merged.count);
	for (int i = 0; i < candidates->count; i++)
	{
		int row = candidates->rows[i];

		truths[row] =
			called ? ((const uint8 *) called->values)[fuse_row_entry(called, row)] : !miss;
	}
}

/* The same for a function that returns a string or an array. */
static void
merge_strings(RegexNode *self, const FuseVector *input, const FuseVector *called,
			  const FuseSelection *candidates)
{
	int count = self->merged.count;
	FuseBytes *strings = self->values;
	uint8 *nulls = self->nulls;

	Assert(called != NULL);
	for (int row = 0; row < count; row++)
	{
		nulls[row] = self->miss == MISS_NULL || fuse_row_is_null(input, row);
		strings[row] = nulls[row] ? FUSE_NO_BYTES : fuse_row_bytes(input, row);
	}
	for (int i = 0; i < candidates->count; i++)
	{
		int row = candidates->rows[i];

		nulls[row] = fuse_row_is_null(called, row);
		strings[row] = fuse_row_bytes(called, row);
	}
	self->merged.nulls = nulls;
}

/* Makes the result from the arguments.  Its selections stay out of the caller's recursive frame. */
static pg_noinline const FuseVector *
apply_regex(RegexNode *self, const FuseVector **inputs, int count, const FuseSelection *selection)
{
	const FuseVector *called = NULL;
	FuseSelection misses;
	FuseSelection candidates;

	fuse_selection_slice(&misses, selection, 0, selection->count);
	fuse_selection_slice(&candidates, selection, 0, selection->count);
	keep_misses(self, inputs[0], &misses);
	if (!self->decided && misses.count > 0)
		misses.count--; /* the engine's one row */
	fuse_selection_subtract(&candidates, &misses);
	if (!self->decided)
		called = fuse_call_evaluate(self->call, inputs, count, &candidates);
	if (called != NULL && misses.count == 0)
		return called;

	self->merged = (FuseVector){
		.rep = self->node.rep, .count = count, .nulls = inputs[0]->nulls, .values = self->values};
	if (self->node.rep == FUSE_REP_BOOL)
		merge_truths(self, called, &candidates);
	else
		merge_strings(self, inputs[0], called, &candidates);
	return &self->merged;
}

static const FuseVector *
evaluate_regex(FuseNode *node, FuseBatch *batch, const FuseSelection *selection)
{
	RegexNode *self = (RegexNode *) node;
	const FuseVector *inputs[MOST_ARGS] = {0};

	for (int i = 0; i < node->nargs; i++)
		inputs[i] = fuse_node_evaluate(node->args[i], batch, selection);
	Assert(inputs[0] != NULL);
	if (!self->decided && fuse_has_small_dictionary(inputs[0]))
		return fuse_call_evaluate(self->call, inputs, batch->count, selection);
	return apply_regex(self, inputs, batch->count, selection);
}

/* The entry of an expression's function, or NULL. */
static const RegexFunction *
find_regex_function(Expr *expr)
{
	Oid function = fuse_function_oid(expr);

	for (int i = 0; i < lengthof(regex_functions); i++)
	{
		if (regex_functions[i].function == function)
			return &regex_functions[i];
	}
	return NULL;
}

char *
fuse_constant_string(Node *node)
{
	Const *constant = (Const *) node;

	return IsA(node, Const) && !constant->constisnull ? TextDatumGetCString(constant->constvalue)
													  : NULL;
}

bool
fuse_regex_is_plain(Expr *call, bool has_flags)
{
	List *args = *fuse_function_args(call);

	for (int i = 1; i < list_length(args); i++)
	{
		if (fuse_constant_string(list_nth(args, i)) == NULL)
			return false;
	}
	return (!has_flags || strcmp(fuse_constant_string(llast(args)), "g") == 0) &&
		   fuse_encoding_is_simple() && fuse_collation_is_exact(exprInputCollation((Node *) call));
}

FuseNode *
fuse_compile_regex(FuseExpression *expression, Expr *expr)
{
	const RegexFunction *function = find_regex_function(expr);
	List *args = function ? *fuse_function_args(expr) : NIL;
	List *outlines;
	RegexNode *self;
	bool exact;

	if (function == NULL || !fuse_regex_is_plain(expr, function->has_flags))
		return NULL;
	outlines = outline_regex(fuse_constant_string(lsecond(args)), &exact);
	if (outlines == NIL)
		return NULL;

	self = fuse_node_create(expression, sizeof(RegexNode), evaluate_regex, expr, args);
	self->miss = function->miss;
	self->outlines = outlines;
	self->decided = exact && self->node.rep == FUSE_REP_BOOL;
	self->memos = palloc0(list_length(outlines) * sizeof(FuseMatchMemo));
	for (int i = 0; i < list_length(outlines); i++)
		self->memos[i].context = expression->context;
	self->call = fuse_call_create(&self->node);
	self->values = palloc(FUSE_BATCH_ROWS * fuse_rep_width(self->node.rep));
	self->nulls = palloc(FUSE_BATCH_ROWS);
	return &self->node;
}
