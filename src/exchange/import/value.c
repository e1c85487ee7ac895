/*
 * value.c
 *		A converter turns the values of a foreign Parquet column into Datums of a table's column.
 *
 * A value is first checked and made a Datum of its natural type, the one that holds every value of
 * the Parquet type.  An assignment cast or, for a string, an input function takes it from there.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exchange/import/natural.h"
#include "exchange/import/value.h"
#include "vector/decimal.h"

struct ImportConverter
{
	const ParquetForeignColumn *column;
	ImportReader read;

	/* At most one of these. */
	ExprState *cast; /* of a CaseTestExpr */
	FmgrInfo *input;

	Oid input_param;
	int32 typmod;

	ImportCheck check; /* NULL if no vector can be kept */
	uint64 checked_dictionary;
	bool keeps_dictionary;
};

/* Whether a column is a DECIMAL held in an integer, whose precision is checked as it is read. */
static bool
is_short_decimal(const ParquetForeignColumn *column)
{
	return column->field.logical == PARQUET_LOGICAL_DECIMAL && column->rep != FUSE_REP_BYTES;
}

/* The typmod that the values of a column's natural type are known to satisfy. */
static int32
natural_typmod(const ParquetForeignColumn *column)
{
	if (is_short_decimal(column))
		return (column->field.precision << 16 | column->field.scale) + VARHDRSZ;
	return -1;
}

/* Whether the cast between two types throws the days away. */
static bool
keeps_only_time(Oid from, Oid to)
{
	return (to == TIMEOID || to == TIMETZOID) &&
		   (from == TIMESTAMPOID || from == TIMESTAMPTZOID || from == INTERVALOID);
}

/* The assignment cast to a column; NULL if there is nothing to do. */
static ExprState *
make_cast(const ParquetForeignColumn *from, ImportType natural, Form_pg_attribute to)
{
	CaseTestExpr *value = makeNode(CaseTestExpr);
	Node *cast;

	value->typeId = natural.type;
	value->typeMod = natural_typmod(from);
	value->collation = get_typcollation(natural.type);
	cast = coerce_to_target_type(NULL, (Node *) value, natural.type, to->atttypid, to->atttypmod,
								 COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (cast == NULL || keeps_only_time(natural.type, getBaseType(to->atttypid)))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("column \"%s\" is of type %s but the file's column is of type %s",
							   NameStr(to->attname), format_type_be(to->atttypid),
							   format_type_be(natural.type)),
						errhint("Import into a column of that type, and cast it from there.")));
	while (IsA(cast, RelabelType))
		cast = (Node *) ((RelabelType *) cast)->arg;
	if (cast == (Node *) value)
		return NULL;
	assign_expr_collations(NULL, cast);
	return ExecInitExpr(expression_planner((Expr *) cast), NULL);
}

ImportConverter *
import_converter_make(const ParquetForeignColumn *from, Form_pg_attribute to)
{
	ImportConverter *converter = palloc0(sizeof(ImportConverter));
	ImportType natural = import_natural_type(from, getBaseType(to->atttypid));

	if (is_short_decimal(from) && from->field.precision > FUSE_DECIMAL128_DIGITS)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("the file's column \"%s\" has more digits than an integer holds",
							   NameStr(to->attname))));
	converter->column = from;
	converter->read = natural.read;
	converter->typmod = to->atttypmod;
	if (natural.type == CSTRINGOID)
	{
		Oid function;

		getTypeInputInfo(to->atttypid, &function, &converter->input_param);
		converter->input = palloc(sizeof(FmgrInfo));
		fmgr_info(function, converter->input);
	}
	else
		converter->cast = make_cast(from, natural, to);
	if (converter->cast == NULL)
		converter->check = import_natural_check(natural, to->atttypid);
	return converter;
}

List *
import_possible_casts(Form_pg_attribute to)
{
	List *functions = NIL;
	Oid function;

	for (const Oid *from = import_natural_types; OidIsValid(*from); from++)
	{
		(void) find_coercion_pathway(to->atttypid, *from, COERCION_ASSIGNMENT, &function);
		if (OidIsValid(function))
			functions = lappend_oid(functions, function);
	}
	(void) find_typmod_coercion_function(getBaseType(to->atttypid), &function);
	return OidIsValid(function) ? lappend_oid(functions, function) : functions;
}

/* A dictionary is checked once, and all of it. */
bool
import_keeps_vector(ImportConverter *converter, const FuseVector *vector)
{
	if (converter->check == NULL)
		return false;
	if (vector->codes == NULL)
		return converter->check(converter->column, vector->values, vector->nulls, vector->count,
								converter->typmod);
	if (vector->dictionary_id != converter->checked_dictionary)
	{
		converter->checked_dictionary = vector->dictionary_id;
		converter->keeps_dictionary = converter->check(converter->column, vector->values, NULL,
													   vector->dictionary_size, converter->typmod);
	}
	return converter->keeps_dictionary;
}

static Datum
apply_cast(ExprState *cast, Datum value, ExprContext *econtext, bool *isnull)
{
	econtext->caseValue_datum = value;
	econtext->caseValue_isNull = *isnull;
	return ExecEvalExpr(cast, econtext, isnull);
}

Datum
import_convert(ImportConverter *converter, const FuseVector *vector, int row, ExprContext *econtext,
			   bool *isnull)
{
	Datum value = (Datum) 0;

	*isnull = converter->read == NULL || (vector->nulls != NULL && vector->nulls[row]);
	if (!*isnull)
		value = converter->read(converter->column, vector->values,
								vector->codes != NULL ? vector->codes[row] : row);

	/* A NULL goes through these too, for the sake of domains. */
	if (converter->cast != NULL)
		return apply_cast(converter->cast, value, econtext, isnull);
	if (converter->input != NULL)
		return InputFunctionCall(converter->input, DatumGetCString(value), converter->input_param,
								 converter->typmod);
	return value;
}

/* Converts a batch's values, each entry of a small dictionary once. */
bool
import_convert_all(ImportConverter *converter, const FuseVector *vector, uint64 *line,
				   Datum *values)
{
	bool shared = vector->codes != NULL && vector->dictionary_size <= vector->count;
	uint64 first_line = *line;
	int16 first_rows[FUSE_BATCH_ROWS];

	if (converter->read == NULL || converter->cast != NULL || converter->input != NULL ||
		(vector->rep == FUSE_REP_BYTES && !shared))
		return false;

	if (shared)
		memset(first_rows, -1, vector->dictionary_size * sizeof(int16));
	for (int i = 0; i < vector->count; i++)
	{
		uint32 entry = vector->codes != NULL ? vector->codes[i] : i;

		if (vector->nulls != NULL && vector->nulls[i])
			values[i] = (Datum) 0;
		else if (shared && first_rows[entry] >= 0)
			values[i] = values[first_rows[entry]];
		else
		{
			*line = first_line + i;
			values[i] = converter->read(converter->column, vector->values, entry);
			if (shared)
				first_rows[entry] = (int16) i;
		}
	}
	return true;
}
