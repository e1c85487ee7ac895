/*
 * loan.c
 *		Reads and writes the rows of fuse.loan, which say where inherited blocks are.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "catalog/loan.h"
#include "catalog/schema.h"
#include "compat.h"
#include "store/object/external.h"

/* The columns before the URI. */
typedef struct FormData_fuse_loan
{
	int64 borrower;
	int64 storage;
	int64 block;
	int64 lender;
	int64 held_block;
	int64 held_slot;
	int64 size;
	int64 held_writer;
	uint64 held_xid;
} FormData_fuse_loan;

#define Natts_fuse_loan 10
#define Anum_fuse_loan_uri 10

FuseLoan *
fuse_loan_outside(const FuseAddress *address)
{
	FuseLoan *loan = palloc(sizeof(FuseLoan));

	*loan = (FuseLoan){
		.storage = address->storage, .block = address->id, .held = *address, .outside = true};
	return loan;
}

void
fuse_loan_add(const FuseLoan *loan)
{
	bool isnull[Natts_fuse_loan] = {[Anum_fuse_loan_uri - 1] = loan->held.uri == NULL};
	Datum values[Natts_fuse_loan] = {
		Int64GetDatum(loan->borrower),
		Int64GetDatum(loan->storage),
		Int64GetDatum(loan->block),
		Int64GetDatum(loan->held.storage),
		Int64GetDatum(loan->held.id),
		Int64GetDatum(loan->held.slot),
		Int64GetDatum(loan->held.size),
		Int64GetDatum(loan->held.writer),
		UInt64GetDatum(loan->held.xid),
		loan->held.uri != NULL ? CStringGetTextDatum(loan->held.uri) : (Datum) 0,
	};

	fuse_catalog_insert(FUSE_LOAN, values, isnull);
}

/* Deletes the row that a loan was read from. */
void
fuse_loan_remove(const FuseLoan *loan)
{
	ItemPointerData tid = loan->tid;

	fuse_catalog_delete(FUSE_LOAN, &tid);
}

static FuseLoan *
loan_of(const FuseCatalogScan *scan, HeapTuple tuple)
{
	const FormData_fuse_loan *form = (const FormData_fuse_loan *) GETSTRUCT(tuple);
	FuseLoan *loan = palloc(sizeof(FuseLoan));
	bool isnull;
	Datum uri = heap_getattr(tuple, Anum_fuse_loan_uri, RelationGetDescr(scan->table), &isnull);

	*loan = (FuseLoan){.borrower = form->borrower,
					   .storage = form->storage,
					   .block = form->block,
					   .held = {.storage = form->lender,
								.id = form->held_block,
								.size = form->size,
								.slot = form->held_slot,
								.store = isnull ? FUSE_STORE_PAGES : FUSE_STORE_OBJECT,
								.writer = form->held_writer,
								.xid = form->held_xid},
					   .tid = tuple->t_self};
	if (!isnull)
	{
		const text *stored = DatumGetTextPP(uri);

		loan->held.uri = fuse_uri_intern(VARDATA_ANY(stored), VARSIZE_ANY_EXHDR(stored));
	}
	return loan;
}

/* The loans whose first columns in an index have these values. */
static List *
find_loans(FuseCatalog index, Snapshot snapshot, const uint64 *values, int count)
{
	FuseCatalogScan *scan = fuse_catalog_begin(FUSE_LOAN, index, snapshot, count);
	ScanKeyData keys[3];
	List *loans = NIL;
	HeapTuple tuple;

	for (int i = 0; i < count; i++)
		ScanKeyInit(&keys[i], i + 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(values[i]));
	fuse_catalog_seek(scan, keys);
	while ((tuple = fuse_catalog_next(scan)) != NULL)
		loans = lappend(loans, loan_of(scan, tuple));
	fuse_catalog_end(scan);
	return loans;
}

FuseLoan *
fuse_loan_get(FuseStorageId borrower, const FuseAddress *name)
{
	uint64 key[] = {borrower, name->storage, name->id};
	List *loans = find_loans(FUSE_LOAN_PKEY, SnapshotSelf, key, lengthof(key));

	return loans != NIL ? linitial(loans) : NULL;
}

List *
fuse_loans_to(FuseStorageId borrower)
{
	return find_loans(FUSE_LOAN_PKEY, SnapshotSelf, &borrower, 1);
}

List *
fuse_loans_from(FuseStorageId lender, Snapshot snapshot)
{
	return find_loans(FUSE_LOAN_LENDER_INDEX, snapshot, &lender, 1);
}

List *
fuse_loans_all(void)
{
	return find_loans(FUSE_LOAN_PKEY, SnapshotSelf, NULL, 0);
}
