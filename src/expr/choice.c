/*
 * choice.c
 *		CASE and COALESCE divide the rows among their arms, evaluate each arm for its own rows
 *		alone, and merge the results into one vector.  So an arm raises no error for a row that
 *		doesn't reach it.
 */
#include "postgres.h"

#include "common/int.h"

#include "expr/node.h"
#include "vector/column.h"
#include "vector/decimal.h"
#include "vector/selection.h"

/* The rows of a batch that one arm supplies. */
typedef struct Piece
{
	int arm;
	const FuseVector *vector;
	const uint16 *rows; /* NULL for a constant in all rows, which later pieces overwrite */
	int count;
} Piece;

/* The arguments are the arms, and for CASE then the conditions. */
typedef struct ChoiceNode
{
	FuseNode node;
	int narms;
	Piece *pieces;
	int npieces;
	uint16 *rows; /* of all pieces */
	int nrows;
	uint8 *display_scales;

	/* If the arms are constant strings, they are the dictionary of the result. */
	FuseBytes *dictionary;
	uint32 *codes;
	uint64 dictionary_id;
	uint64 pass;
} ChoiceNode;

/* Runs a statement for each "row" of a piece, with the "entry" that holds its value. */
#define FOR_EACH_ROW(piece, statement)                                                             \
	do                                                                                             \
	{                                                                                              \
		const uint16 *rows = (piece)->rows;                                                        \
		const uint32 *codes = (piece)->vector->codes;                                              \
		int nrows = (piece)->count;                                                                \
                                                                                                   \
		for (int row = 0; rows == NULL && row < nrows; row++)                                      \
		{                                                                                          \
			int entry pg_attribute_unused() = 0;                                                   \
                                                                                                   \
			statement;                                                                             \
		}                                                                                          \
		for (int i = 0; rows != NULL && i < nrows; i++)                                            \
		{                                                                                          \
			int row = rows[i];                                                                     \
			int entry pg_attribute_unused() = codes ? (int) codes[row] : row;                      \
                                                                                                   \
			statement;                                                                             \
		}                                                                                          \
	} while (0)

#define COPY_VALUES(type) FOR_EACH_ROW(piece, ((type *) out)[row] = ((const type *) values)[entry])

/* ---- Merging ---- */

/* Whether the piece is a constant NULL. */
static bool
is_null_piece(const ChoiceNode *choice, const Piece *piece)
{
	return choice->node.args[piece->arm]->constant && piece->vector->nulls != NULL;
}

/* Copies a piece's values, which have the result's representation. */
static void
copy_piece(const Piece *piece, void *restrict out)
{
	const void *values = piece->vector->values;

	switch (fuse_rep_width(piece->vector->rep))
	{
		case sizeof(uint8):
			COPY_VALUES(uint8);
			break;
		case sizeof(int32):
			COPY_VALUES(int32);
			break;
		case sizeof(int64):
			COPY_VALUES(int64);
			break;
		default:
			StaticAssertStmt(sizeof(FuseBytes) == sizeof(int128), "one loop copies both");
			COPY_VALUES(int128);
			break;
	}
}

/* Copies a piece's decimals as numerics, made in CurrentMemoryContext. */
static void
copy_as_numerics(FuseNode *node, const Piece *piece, FuseBytes *out)
{
	FOR_EACH_ROW(piece, out[row] = fuse_varlena_payload(
							fuse_column_datum(node->attr, piece->vector, entry)));
}

/* Copies a piece's decimals at the result's scale; false if one doesn't fit. */
static bool
copy_decimals(const Piece *piece, const FuseVector *result, void *restrict out)
{
	const FuseVector *vector = piece->vector;
	int digits = result->scale - vector->scale;
	int128 factor = fuse_powers_of_ten[digits];
	int128 limit = fuse_powers_of_ten[FUSE_DECIMAL128_DIGITS - digits];
	const int64 *narrow = vector->values;
	const int128 *wide = vector->values;
	bool overflow = false;

	if (result->rep == vector->rep && digits == 0)
		copy_piece(piece, out);
	else if (result->rep == FUSE_REP_DECIMAL64)
		FOR_EACH_ROW(piece, overflow |= pg_mul_s64_overflow(narrow[entry], (int64) factor,
															&((int64 *) out)[row]));
	else
		FOR_EACH_ROW(piece, {
			int128 value = vector->rep == FUSE_REP_DECIMAL64 ? narrow[entry] : wide[entry];

			if (value >= limit || value <= -limit)
				overflow = true;
			else
				((int128 *) out)[row] = value * factor;
		});
	return !overflow;
}

/* Merges the values as decimals of one representation and scale; false if they don't fit. */
static bool
merge_decimals_as(ChoiceNode *choice, FuseRep rep, int scale, int count)
{
	void *out = fuse_node_begin(&choice->node, rep, count);

	choice->node.result.scale = scale;
	for (int p = 0; p < choice->npieces; p++)
	{
		if (!copy_decimals(&choice->pieces[p], &choice->node.result, out))
			return false;
	}
	return true;
}

/* Gives each row of the result the display scale that it had in its arm. */
static void
merge_display_scales(ChoiceNode *choice)
{
	FuseVector *result = &choice->node.result;
	uint8 *out = choice->display_scales;

	result->display_scales = memset(out, result->scale, result->count);
	for (int p = 0; p < choice->npieces; p++)
	{
		const Piece *piece = &choice->pieces[p];
		const uint8 *scales = piece->vector->display_scales;
		uint8 scale = piece->vector->scale;

		FOR_EACH_ROW(piece, out[row] = scales ? scales[row] : scale);
	}
}

/* Merges the values as decimals; false unless they all are, and fit one scale. */
static bool
merge_decimals(ChoiceNode *choice, int count)
{
	int least = FUSE_DECIMAL128_DIGITS;
	int scale = 0;
	bool narrow = true;
	bool mixed = false;

	for (int p = 0; p < choice->npieces; p++)
	{
		const FuseVector *vector = choice->pieces[p].vector;

		if (vector->rep != FUSE_REP_DECIMAL64 && vector->rep != FUSE_REP_DECIMAL128)
			return false;
		if (is_null_piece(choice, &choice->pieces[p]))
			continue;
		least = Min(least, vector->scale);
		scale = Max(scale, vector->scale);
		narrow &= vector->rep == FUSE_REP_DECIMAL64;
		mixed |= vector->display_scales != NULL;
	}
	if (!(narrow && merge_decimals_as(choice, FUSE_REP_DECIMAL64, scale, count)) &&
		!merge_decimals_as(choice, FUSE_REP_DECIMAL128, scale, count))
		return false;
	if (mixed || least < scale)
		merge_display_scales(choice);
	return true;
}

/* Merges the values in the type's own representation. */
static void
merge_values(ChoiceNode *choice, int count)
{
	FuseNode *node = &choice->node;
	void *out = fuse_node_begin(node, node->rep, count);
	MemoryContext caller = MemoryContextSwitchTo(fuse_node_scratch(node));

	for (int p = 0; p < choice->npieces; p++)
	{
		const Piece *piece = &choice->pieces[p];

		if (piece->vector->rep == node->rep)
			copy_piece(piece, out);
		else if (!is_null_piece(choice, piece))
			copy_as_numerics(node, piece, out);
	}
	MemoryContextSwitchTo(caller);
}

/* Makes each row's code the number of its arm. */
static void
merge_codes(ChoiceNode *choice, int count)
{
	FuseNode *node = &choice->node;
	uint32 *out = choice->codes;

	if (choice->pass != node->expression->pass)
	{
		choice->pass = node->expression->pass;
		choice->dictionary_id = fuse_dictionary_new_id();
		fuse_values_clear(choice->dictionary, FUSE_REP_BYTES, choice->narms);
	}
	for (int p = 0; p < choice->npieces; p++)
	{
		const Piece *piece = &choice->pieces[p];
		uint32 arm = piece->arm;

		choice->dictionary[arm] = *(const FuseBytes *) piece->vector->values;
		FOR_EACH_ROW(piece, out[row] = arm);
	}
	node->result = (FuseVector){.rep = FUSE_REP_BYTES,
								.count = count,
								.values = choice->dictionary,
								.codes = out,
								.dictionary_size = choice->narms,
								.dictionary_id = choice->dictionary_id};
}

/* Makes one vector of the pieces. */
static const FuseVector *
merge(ChoiceNode *choice, int count)
{
	FuseNode *node = &choice->node;

	if (choice->dictionary != NULL)
		merge_codes(choice, count);
	else if (choice->npieces == 1)
		return choice->pieces[0].vector;
	else if (!merge_decimals(choice, count))
		merge_values(choice, count);

	for (int p = 0; p < choice->npieces; p++)
	{
		const Piece *piece = &choice->pieces[p];
		const uint8 *nulls = piece->vector->nulls;
		uint8 *out;

		if (nulls == NULL && node->result.nulls == NULL)
			continue;
		out = fuse_node_nulls(node);
		FOR_EACH_ROW(piece, out[row] = nulls ? nulls[row] : 0);
	}
	return &node->result;
}

/* ---- Dividing the rows ---- */

/* Notes that an arm's vector supplies these rows. */
static void
add_piece(ChoiceNode *choice, int arm, const FuseVector *vector, const FuseSelection *selection)
{
	uint16 *rows = choice->rows + choice->nrows;

	if (selection->count == 0)
		return;
	memcpy(rows, selection->rows, selection->count * sizeof(uint16));
	choice->nrows += selection->count;
	vector = fuse_node_decimals(choice->node.args[arm], vector, selection);
	choice->pieces[choice->npieces++] = (Piece){arm, vector, rows, selection->count};
}

/* Evaluates an arm for its rows, if it has any. */
static void
take_arm(ChoiceNode *choice, int arm, FuseBatch *batch, const FuseSelection *selection)
{
	if (selection->count > 0)
		add_piece(choice, arm, fuse_node_evaluate(choice->node.args[arm], batch, selection),
				  selection);
}

/* An ELSE that is a Const is written to all rows first, so its own rows need not be listed. */
static const FuseVector *
evaluate_case(FuseNode *node, FuseBatch *batch, const FuseSelection *selection)
{
	ChoiceNode *choice = (ChoiceNode *) node;
	int last = choice->narms - 1;
	bool underlies = IsA(node->args[last]->expr, Const);
	FuseSelection *open = fuse_selection_copy(selection);

	choice->npieces = choice->nrows = 0;
	if (underlies)
		choice->pieces[choice->npieces++] = (Piece){
			last, fuse_node_evaluate(node->args[last], batch, selection), NULL, batch->count};

	for (int arm = 0; arm < last && open->count > 0; arm++)
	{
		FuseSelection *found = fuse_selection_copy(open);

		fuse_node_select(node->args[choice->narms + arm], batch, found);
		take_arm(choice, arm, batch, found);
		if (found->count > 0 && !(underlies && arm == last - 1))
			fuse_selection_subtract(open, found);
		pfree(found);
	}
	if (!underlies)
		take_arm(choice, last, batch, open);
	pfree(open);
	return merge(choice, batch->count);
}

static const FuseVector *
evaluate_coalesce(FuseNode *node, FuseBatch *batch, const FuseSelection *selection)
{
	ChoiceNode *choice = (ChoiceNode *) node;
	FuseSelection *open = fuse_selection_copy(selection);

	choice->npieces = choice->nrows = 0;
	for (int arm = 0; open->count > 0; arm++)
	{
		const FuseVector *vector = fuse_node_evaluate(node->args[arm], batch, open);
		FuseSelection *found;

		if (vector->nulls == NULL || arm == choice->narms - 1)
		{
			add_piece(choice, arm, vector, open);
			break;
		}
		found = fuse_selection_copy(open);
		fuse_selection_keep_flagged(found, vector->nulls, false);
		fuse_selection_keep_flagged(open, vector->nulls, true);
		add_piece(choice, arm, vector, found);
		pfree(found);
	}
	pfree(open);
	return merge(choice, batch->count);
}

static FuseNode *
make_choice(FuseExpression *expression, FuseNodeEvaluate evaluate, Expr *expr, List *arms,
			List *conditions)
{
	ChoiceNode *choice = fuse_node_create(expression, sizeof(ChoiceNode), evaluate, expr,
										  list_concat_copy(arms, conditions));
	bool coded = choice->node.rep == FUSE_REP_BYTES && !choice->node.numeric;

	choice->narms = list_length(arms);
	choice->pieces = palloc(choice->narms * sizeof(Piece));
	choice->rows = palloc(FUSE_BATCH_ROWS * sizeof(uint16));
	choice->display_scales = palloc(FUSE_BATCH_ROWS);
	for (int arm = 0; arm < choice->narms; arm++)
		coded &= choice->node.args[arm]->constant;
	if (coded)
	{
		choice->dictionary = palloc(choice->narms * sizeof(FuseBytes));
		choice->codes = palloc0(FUSE_BATCH_ROWS * sizeof(uint32));
	}
	return &choice->node;
}

/* Compiles COALESCE, CASE, and what can be said with CASE. */
FuseNode *
fuse_compile_choice(FuseExpression *expression, Expr *expr)
{
	List *arms = NIL;
	List *conditions = NIL;
	ListCell *cell;

	if (IsA(expr, CoalesceExpr))
		return make_choice(expression, evaluate_coalesce, expr, ((CoalesceExpr *) expr)->args, NIL);

	expr = fuse_expr_as_case(expr);
	if (!IsA(expr, CaseExpr) || ((CaseExpr *) expr)->arg != NULL)
		return NULL;
	foreach(cell, ((CaseExpr *) expr)->args)
	{
		conditions = lappend(conditions, lfirst_node(CaseWhen, cell)->expr);
		arms = lappend(arms, lfirst_node(CaseWhen, cell)->result);
	}
	arms = lappend(arms, ((CaseExpr *) expr)->defresult);
	return make_choice(expression, evaluate_case, expr, arms, conditions);
}
