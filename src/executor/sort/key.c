/*
 * key.c
 *		A key is sorted without calling its operator only if that is the built-in default of a type whose
 *		order vectors know.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/pg_locale.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/sort/key.h"

static FuseOrder
order_of(Oid type, Oid opno, Oid collation)
{
	const FuseColumnType *column = fuse_column_type(type);
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	if (opno >= FirstGenbkiObjectId || (opno != entry->lt_opr && opno != entry->gt_opr))
		return FUSE_ORDER_NONE;
	if ((column->family == TEXTOID || column->family == BPCHAROID) &&
		!(OidIsValid(collation) && fuse_collation_is_c(collation)))
		return FUSE_ORDER_NONE;
	return column->order;
}

FuseSortKey *
fuse_sort_keys_create(const Sort *sort, TupleDesc desc)
{
	FuseSortKey *keys = palloc0(sort->numCols * sizeof(FuseSortKey));

	for (int i = 0; i < sort->numCols; i++)
	{
		FuseSortKey *key = &keys[i];

		key->column = sort->sortColIdx[i] - 1;
		key->attr = TupleDescAttr(desc, key->column);
		key->order = order_of(key->attr->atttypid, sort->sortOperators[i], sort->collations[i]);
		key->is_padded = fuse_column_type(key->attr->atttypid)->family == BPCHAROID;
		key->support.ssup_cxt = CurrentMemoryContext;
		key->support.ssup_collation = sort->collations[i];
		key->support.ssup_nulls_first = sort->nullsFirst[i];
		key->support.abbreviate = true;
		PrepareSortSupportFromOrderingOp(sort->sortOperators[i], &key->support);
	}
	return keys;
}

int
fuse_sort_keys_compare(FuseSortKey *keys, int nkeys, const FuseArray *arrays, uint32 a, uint32 b)
{
	int result = 0;

	for (FuseSortKey *key = keys; result == 0 && key < keys + nkeys; key++)
	{
		const FuseArray *array = &arrays[key->column];
		bool x_is_null = fuse_array_is_null(array, a);
		bool y_is_null = fuse_array_is_null(array, b);
		Datum x = x_is_null ? (Datum) 0 : fuse_array_datum(key->attr, array, a);
		Datum y = y_is_null ? (Datum) 0 : fuse_array_datum(key->attr, array, b);

		result = key->support.abbrev_converter != NULL
					 ? ApplySortAbbrevFullComparator(x, x_is_null, y, y_is_null, &key->support)
					 : ApplySortComparator(x, x_is_null, y, y_is_null, &key->support);
	}
	return result;
}
