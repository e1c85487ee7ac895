/*
 * regex_class.c
 *		Replaces all characters of a class, or all runs of them, as regexp_replace(s, '\s+', ' ', 'g') does.
 *
 * That is how most text is cleaned, and the engine takes microseconds for each match.  We ask it once about
 * each ASCII character, and so need not know what a class means under a collation.  It still gets the strings
 * that have any other character.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "expr/node.h"
#include "expr/regex.h"
#include "vector/column.h"

/* These bound the room that a result may need. */
#define LONGEST_REPLACEMENT 8
#define LONGEST_STRING (1024 * 1024)

typedef struct ClassNode
{
	FuseNode node;
	FuseCall *call;
	char *replacement;
	bool takes_runs;
	bool has_members;
	bool is_member[128];
} ClassNode;

static Datum
constant_argument(const ClassNode *self, int number)
{
	return list_nth_node(Const, *fuse_function_args(self->node.expr), number)->constvalue;
}

static void
find_members(ClassNode *self)
{
	for (int c = 1; c < lengthof(self->is_member); c++)
		self->is_member[c] = DatumGetBool(
			DirectFunctionCall2Coll(textregexeq, exprInputCollation((Node *) self->node.expr),
									PointerGetDatum(cstring_to_text_with_len(&(char){(char) c}, 1)),
									constant_argument(self, 1)));
	self->has_members = true;
}

static FuseBytes
ask_engine(const ClassNode *self, FuseBytes string)
{
	return fuse_varlena_payload(DirectFunctionCall4Coll(
		textregexreplace, exprInputCollation((Node *) self->node.expr),
		PointerGetDatum(cstring_to_text_with_len(string.data, (int) string.len)),
		constant_argument(self, 1), constant_argument(self, 2), constant_argument(self, 3)));
}

static FuseBytes
replace_members(const ClassNode *self, FuseBytes string)
{
	char *start;
	char *to;
	bool in_run = false;

	if (string.len > LONGEST_STRING)
		return ask_engine(self, string);
	to = start = palloc(string.len * Max(strlen(self->replacement), 1));
	for (uint32 i = 0; i < string.len; i++)
	{
		unsigned char c = string.data[i];

		if (IS_HIGHBIT_SET(c))
			return ask_engine(self, string);
		if (!self->is_member[c])
			*to++ = (char) c;
		else if (!in_run)
			for (const char *from = self->replacement; *from != '\0'; from++)
				*to++ = *from;
		in_run = self->takes_runs && self->is_member[c];
	}
	return (FuseBytes){start, to - start};
}

static const FuseVector *
evaluate_class(FuseNode *node, FuseBatch *batch, const FuseSelection *selection)
{
	ClassNode *self = (ClassNode *) node;
	const FuseVector *inputs[4];
	MemoryContext caller;
	FuseBytes *strings;

	for (int i = 0; i < lengthof(inputs); i++)
		inputs[i] = fuse_node_evaluate(node->args[i], batch, selection);
	if (fuse_has_small_dictionary(inputs[0]))
		return fuse_call_evaluate(self->call, inputs, batch->count, selection);

	strings = fuse_node_begin(node, FUSE_REP_BYTES, batch->count);
	node->result.nulls = inputs[0]->nulls;
	caller = MemoryContextSwitchTo(fuse_node_scratch(node));
	for (int i = 0; i < selection->count; i++)
	{
		int row = selection->rows[i];

		CHECK_FOR_INTERRUPTS();
		if (fuse_row_is_null(inputs[0], row))
			continue;
		if (!self->has_members)
			find_members(self);
		strings[row] = replace_members(self, fuse_row_bytes(inputs[0], row));
	}
	MemoryContextSwitchTo(caller);
	return &node->result;
}

/* What follows the class that an expression starts with, or NULL if it starts otherwise. */
static const char *
skip_class(const char *pattern)
{
	bool is_class =
		pattern[0] == '['	 ? strncmp(pattern, "[[:<", 4) != 0 && strncmp(pattern, "[[:>", 4) != 0
		: pattern[0] == '\\' ? pattern[1] != '\0' && strchr("mMyYAZ", pattern[1]) == NULL
							 : strchr("(^$|*+?{)", pattern[0]) == NULL;

	return is_class ? fuse_regex_skip_atom(pattern) : NULL;
}

FuseNode *
fuse_compile_regex_class(FuseExpression *expression, Expr *expr)
{
	List *args;
	const char *rest;
	char *replacement;
	ClassNode *self;

	if (fuse_function_oid(expr) != F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT ||
		!fuse_regex_is_plain(expr, true))
		return NULL;
	args = *fuse_function_args(expr);
	rest = skip_class(fuse_constant_string(lsecond(args)));
	replacement = fuse_constant_string(lthird(args));
	if (rest == NULL || (*rest != '\0' && strcmp(rest, "+") != 0) ||
		strchr(replacement, '\\') != NULL || strlen(replacement) > LONGEST_REPLACEMENT)
		return NULL;

	self = fuse_node_create(expression, sizeof(ClassNode), evaluate_class, expr, args);
	self->call = fuse_call_create(&self->node);
	self->replacement = replacement;
	self->takes_runs = *rest == '+';
	return &self->node;
}
