/*
 * change.h
 *		One changed row, as a stream reports it.
 */
#ifndef FUSE_STREAM_CHANGES_CHANGE_H
#define FUSE_STREAM_CHANGES_CHANGE_H

#include "catalog/manifest/manifest.h"

typedef struct FuseChange
{
	bool is_delete;
	bool is_update; /* the range has the other side of this row too */
	FusePosition row_id;
	Datum *values; /* by the table's attribute number, less one */
	bool *isnull;
} FuseChange;

#endif /* FUSE_STREAM_CHANGES_CHANGE_H */
