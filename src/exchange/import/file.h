/*
 * file.h
 *		The files that a COPY FROM names, wherever they are.
 */
#ifndef FUSE_EXCHANGE_IMPORT_FILE_H
#define FUSE_EXCHANGE_IMPORT_FILE_H

#include <sys/stat.h>

#include "lib/stringinfo.h"
#include "nodes/parsenodes.h"
#include "storage/buffile.h"

#include "store/object/object.h"

/* A server's file, an object, or a temporary copy of input that can't be read out of order. */
typedef struct ImportFile
{
	const char *label; /* for messages */
	uint64 size;	   /* known once it is open */

	/* Private. */
	const char *name; /* a path, or a name within the place */
	FusePlace *place;
	char *etag; /* of the object when it was opened */
	BufFile *spool;
	int fd;
	struct stat opened; /* of the file, likewise */
	bool is_pinned;		/* "opened" is known beforehand, and all processes must find that version */
} ImportFile;

/*
 * The statement's ImportFiles, at least one, in the order of their names and in
 * CurrentMemoryContext.  It checks the right to read them, and reads input from the client or a
 * program to its end.
 */
extern List *import_files_find(const CopyStmt *stmt, int ncolumns);

/* What is open at an error is closed with the transaction. */
extern void import_file_open(ImportFile *file);
extern void import_file_read(ImportFile *file, uint64 offset, size_t len, char *dest);
extern void import_file_close(ImportFile *file);

/* Lets a server's file be opened again, whether or not a rollback has closed it. */
extern void import_file_forget(ImportFile *file);

/* The size of all files, or 0 unless they are the server's, which parallel workers can read too. */
extern uint64 import_files_measure(List *files);

/* Pins the versions that were measured, and appends what a worker needs to make the same list. */
extern void import_files_share(List *files, StringInfo out);
extern List *import_files_restore(const char *shared);

#endif /* FUSE_EXCHANGE_IMPORT_FILE_H */
