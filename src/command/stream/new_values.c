/*
 * new_values.c
 *		Refuses an ALTER TABLE that would change values behind a stream's back.
 *
 * A table rewrite is no DML, so a stream doesn't report what it computes, and the stream's targets
 * would differ from the table for good.  Any expression but a cast is therefore refused.  A cast
 * can round or cut too, and whether it does depends on the rows.  So we read them all, and require
 * that each value comes back equal when it is cast there and back.  The rewrite costs far more than
 * that.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_type.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "command/stream/new_values.h"
#include "compat.h"

/* Whether the USING of ALTER COLUMN TYPE is absent, or the column under a cast to its new type. */
static bool
only_casts(const AlterTableCmd *cmd)
{
	const ColumnDef *column = castNode(ColumnDef, cmd->def);
	Node *value = column->raw_default;

	if (value == NULL)
		return true;
	if (IsA(value, CollateClause))
		value = ((CollateClause *) value)->arg;
	if (IsA(value, TypeCast))
	{
		Oid types[2];
		int32 typmods[2];

		typenameTypeIdAndMod(NULL, column->typeName, &types[0], &typmods[0]);
		typenameTypeIdAndMod(NULL, ((TypeCast *) value)->typeName, &types[1], &typmods[1]);
		if (types[0] != types[1] || (typmods[1] != typmods[0] && typmods[1] != -1))
			return false;
		value = ((TypeCast *) value)->arg;
	}
	return IsA(value, ColumnRef) && IsA(llast(((ColumnRef *) value)->fields), String) &&
		   strcmp(strVal(llast(((ColumnRef *) value)->fields)), cmd->name) == 0;
}

/* NULL if there is no such cast. */
static Node *
cast_to(Node *value, Oid type, int32 typmod, CoercionContext context)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, typmod, context,
								 COERCE_IMPLICIT_CAST, -1);
}

static bool
is_string(Oid type)
{
	return TypeCategory(type) == TYPCATEGORY_STRING;
}

/* Such a cast needs no table rewrite, and must not cost a scan either. */
static bool
only_relabels(Node *cast)
{
	assign_expr_collations(NULL, cast);
	cast = (Node *) expression_planner((Expr *) cast);
	while (IsA(cast, RelabelType))
		cast = (Node *) ((RelabelType *) cast)->arg;
	return IsA(cast, Var);
}

/* The condition that a row's value changes with its type, or NULL if none can or we can't tell. */
static Expr *
change_condition(Relation rel, const AlterTableCmd *cmd)
{
	const ColumnDef *column = castNode(ColumnDef, cmd->def);
	AttrNumber attnum = get_attnum(RelationGetRelid(rel), cmd->name);
	Form_pg_attribute attr;
	Node *old;
	Node *new;
	Node *back;
	Expr *distinct;
	Oid base;
	Oid equals;
	Oid type;
	int32 typmod;

	if (attnum <= 0)
		return NULL;
	attr = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
	typenameTypeIdAndMod(NULL, column->typeName, &type, &typmod);
	old = (Node *) makeVar(1, attnum, attr->atttypid, attr->atttypmod, attr->attcollation, 0);

	/* A string may lose its spelling, so its value is what it parses as at full precision. */
	if (is_string(attr->atttypid) && !is_string(type))
		old = cast_to(old, getBaseType(type), -1, COERCION_EXPLICIT);
	if (old == NULL)
		return NULL;

	base = getBaseType(exprType(old));
	equals = lookup_type_cache(base, TYPECACHE_EQ_OPR)->eq_opr;
	new = cast_to(old, type, typmod, column->raw_default ? COERCION_EXPLICIT : COERCION_ASSIGNMENT);
	if (!OidIsValid(equals) || new == NULL || new == old || only_relabels(new))
		return NULL;

	back = cast_to(new, base, -1, COERCION_EXPLICIT);
	distinct = make_opclause(equals, BOOLOID, false, (Expr *) old,
							 (Expr *) (back ? back : (Node *) makeNullConst(base, -1, InvalidOid)),
							 InvalidOid, InvalidOid);
	NodeSetTag(distinct, T_DistinctExpr);
	assign_expr_collations(NULL, (Node *) distinct);
	return distinct;
}

static bool
cast_changes_value(Oid relid, const AlterTableCmd *cmd)
{
	Relation rel = table_open(relid, AccessShareLock);
	Expr *condition = change_condition(rel, cmd);
	bool found = false;

	if (condition != NULL)
	{
		EState *estate = CreateExecutorState();
		ExprState *changes = ExecPrepareQual(list_make1(condition), estate);
		ExprContext *econtext = GetPerTupleExprContext(estate);
		Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
		TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);

		econtext->ecxt_scantuple = table_slot_create(rel, NULL);
		while (!found &&
			   table_scan_getnextslot(scan, ForwardScanDirection, econtext->ecxt_scantuple))
		{
			CHECK_FOR_INTERRUPTS();
			found = ExecQualAndReset(changes, econtext);
		}
		ExecDropSingleTupleTableSlot(econtext->ecxt_scantuple);
		table_endscan(scan);
		UnregisterSnapshot(snapshot);
		FreeExecutorState(estate);
	}
	table_close(rel, NoLock);
	return found;
}

void
fuse_refuse_new_values(const AlterTableStmt *stmt, const FuseStream *stream)
{
	ListCell *cell;

	foreach(cell, stmt->cmds)
	{
		AlterTableCmd *cmd = lfirst_node(AlterTableCmd, cell);
		bool retypes = cmd->subtype == AT_AlterColumnType;

		if ((retypes && !only_casts(cmd)) || fuse_sets_expression(cmd))
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg(
					 "cannot compute new values for column \"%s\" while table \"%s\" has a stream",
					 cmd->name, get_rel_name(stream->source)),
				 errdetail("Stream \"%s\" would not report them.", get_rel_name(stream->relid)),
				 errhint("Change the values with UPDATE, or drop the stream first.")));
		if (retypes && cast_changes_value(stream->source, cmd))
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("the new type would change values of column \"%s\" in table \"%s\"",
							cmd->name, get_rel_name(stream->source)),
					 errdetail("Stream \"%s\" would not report that.", get_rel_name(stream->relid)),
					 errhint("Round or cut them with UPDATE first, or drop the stream.")));
	}
}
