/*
 * file.c
 *		The files that a COPY FROM names can be on the server, in S3, or come from the client or a
 *		program.  This file finds them, and reads ranges of bytes from each kind.
 *
 * A Parquet file is read from its footer, so what comes from the client, a program or a pipe goes
 * to a temporary file first.
 *
 * The footer and the pages must be of one version of the file, or they would make rows that nobody
 * wrote.  So each read of an object names its ETag, and each read of a file is followed by a check
 * that nobody has written to it.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"

#include "client.h"
#include "exchange/channel.h"
#include "exchange/import/file.h"
#include "exchange/import/pattern.h"
#include "store/object/s3.h"

#define DIRECTORY_HINT                                                                             \
	"Name its files with a pattern, such as *.parquet, or **/*.parquet for any depth."

static ImportFile *
make_file(const char *label, const char *name, FusePlace *place)
{
	ImportFile *file = palloc(sizeof(ImportFile));

	*file = (ImportFile){.label = label, .name = name, .place = place, .fd = -1};
	return file;
}

static ImportFile *
make_spool(const char *label)
{
	ImportFile *file = make_file(label, NULL, NULL);

	file->spool = BufFileCreateTemp(false);
	return file;
}

static void
spool_bytes(ImportFile *file, char *data, size_t len)
{
	CHECK_FOR_INTERRUPTS();
	BufFileWrite(file->spool, data, len);
	file->size += len;
}

/* Copies a stream, to its end. */
static ImportFile *
spool_stream(const char *label, FILE *stream)
{
	ImportFile *file = make_spool(label);
	PGAlignedBlock block;
	size_t len;

	while ((len = fread(block.data, 1, sizeof(block), stream)) > 0)
		spool_bytes(file, block.data, len);
	CHECK_FOR_INTERRUPTS();
	if (ferror(stream))
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not read from \"%s\": %m", label)));
	return file;
}

/* Copies what a program prints. */
static ImportFile *
spool_program(const char *command)
{
	FILE *stream = OpenPipeStream(command, PG_BINARY_R);
	ImportFile *file;
	int status;

	if (stream == NULL)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not execute command \"%s\": %m", command)));
	file = spool_stream(command, stream);
	status = ClosePipeStream(stream);
	if (status != 0)
		ereport(ERROR, (errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
						errmsg("program \"%s\" failed", command),
						errdetail_internal("%s", wait_result_to_str(status))));
	return file;
}

/* Copies what is written to a named pipe. */
static ImportFile *
spool_pipe(const char *path)
{
	FILE *stream = AllocateFile(path, PG_BINARY_R);
	ImportFile *file;

	if (stream == NULL)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not open file \"%s\" for reading: %m", path)));
	file = spool_stream(path, stream);
	FreeFile(stream);
	return file;
}

/* Copies what the client sends. */
static ImportFile *
spool_client(int ncolumns)
{
	ImportFile *file = make_spool("STDIN");
	StringInfoData message;
	int type;

	fuse_channel_announce(true, ncolumns);
	pq_flush();

	/* Until CopyDone.  The protocol says to ignore Flush and Sync. */
	initStringInfo(&message);
	while ((type = fuse_channel_receive(&message)) != 'c')
	{
		if (type == 'd')
			spool_bytes(file, message.data, message.len);
	}
	pfree(message.data);
	return file;
}

/* Orders files by name, whatever the locale. */
static int
compare_files(const ListCell *a, const ListCell *b)
{
	return strcmp(((ImportFile *) lfirst(a))->name, ((ImportFile *) lfirst(b))->name);
}

/* The server's files that a path names.  It is a pattern only if no file has that very name. */
static List *
find_local(const char *path)
{
	struct stat st;
	bool exists = stat(path, &st) == 0;
	List *files = NIL;
	ListCell *cell;

	if (exists && S_ISFIFO(st.st_mode))
		return list_make1(spool_pipe(path));
	if (exists || strpbrk(path, IMPORT_WILDCARDS) == NULL)
		return list_make1(make_file(path, path, NULL));
	foreach(cell, import_pattern_expand(path))
		files = lappend(files, make_file(lfirst(cell), lfirst(cell), NULL));
	list_sort(files, compare_files);
	return files;
}

/* The objects that a URI names, by the same rule. */
static List *
find_objects(const char *uri)
{
	const char *wildcard = uri + strcspn(uri, IMPORT_WILDCARDS);
	const char *pattern = wildcard;
	const char *base;
	FusePlace *place;
	ImportPattern *compiled;
	List *objects;
	List *files = NIL;
	ListCell *cell;

	while (pattern > uri && pattern[-1] != '/')
		pattern--;
	base = fuse_place_normalize(pnstrdup(uri, pattern - uri));
	fuse_place_check(base, GetUserId(), false);
	if (*pattern == '\0')
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is a directory", uri),
						errhint(DIRECTORY_HINT)));
	place = fuse_place_open(base, GetUserId());
	if (*wildcard == '\0')
		return list_make1(make_file(uri, pattern, place));

	objects = fuse_object_list(place, pnstrdup(pattern, wildcard - pattern));
	foreach(cell, objects)
	{
		if (strcmp(((FuseObjectInfo *) lfirst(cell))->name, pattern) == 0)
			return list_make1(make_file(uri, pattern, place));
	}
	compiled = import_pattern_compile(pattern);
	foreach(cell, objects)
	{
		const char *name = ((FuseObjectInfo *) lfirst(cell))->name;

		CHECK_FOR_INTERRUPTS();
		if (import_pattern_matches(compiled, name))
			files = lappend(files, make_file(psprintf("%s%s", base, name), name, place));
	}
	return files;
}

List *
import_files_find(const CopyStmt *stmt, int ncolumns)
{
	List *files;

	if (stmt->filename == NULL)
		return list_make1(whereToSendOutput == DestRemote ? spool_client(ncolumns)
														  : spool_stream("STDIN", stdin));
	if (stmt->is_program)
	{
		fuse_channel_check(true, true);
		return list_make1(spool_program(stmt->filename));
	}

	if (strncmp(stmt->filename, FUSE_FILE_PREFIX, strlen(FUSE_FILE_PREFIX)) == 0)
	{
		fuse_place_check(stmt->filename, GetUserId(), false);
		files = find_local(stmt->filename + strlen(FUSE_FILE_PREFIX));
	}
	else if (fuse_channel_is_uri(stmt->filename))
		files = find_objects(stmt->filename);
	else
	{
		fuse_channel_check(true, false);
		files = find_local(stmt->filename);
	}
	if (files == NIL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FILE),
						errmsg("no file matches \"%s\"", stmt->filename)));
	return files;
}

/* Raises the error for an object that isn't there. */
static void
report_missing_object(const ImportFile *file)
{
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_FILE), errmsg("file \"%s\" does not exist", file->label)));
}

/* Opens one of the server's files.  O_NONBLOCK is for a pipe that a pattern has matched. */
static void
open_local(ImportFile *file)
{
	struct stat st;

	/* NOLINTNEXTLINE(misc-redundant-expression): two of the flags are 0 on Unix */
	file->fd = OpenTransientFile(file->name, O_RDONLY | O_NONBLOCK | PG_BINARY);
	if (file->fd < 0 || fstat(file->fd, &st) != 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not open file \"%s\" for reading: %m", file->name),
						errhint("The server reads this file.  For one on the client, use psql's "
								"\\copy.")));
	if (S_ISDIR(st.st_mode))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is a directory", file->name), errhint(DIRECTORY_HINT)));
	if (!S_ISREG(st.st_mode))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a regular file", file->name)));
	if (file->is_pinned && (st.st_dev != file->opened.st_dev || st.st_ino != file->opened.st_ino))
		fuse_channel_report_change(file->label);
	if (!file->is_pinned)
		file->opened = st;
	file->size = file->opened.st_size;
}

/* Opens a file, and learns its size. */
void
import_file_open(ImportFile *file)
{
	if (file->place != NULL)
	{
		file->etag = fuse_s3_find_version(file->place, file->name, &file->size);
		if (file->etag == NULL)
			report_missing_object(file);
	}
	else if (file->spool == NULL)
		open_local(file);
}

static bool
is_same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/*
 * Whether anyone may have written to an open file.  A writer can set the time of modification back,
 * but not that of the status.  That one also moves when a new file takes over the name, which shows
 * in the count of links and does no harm, since we go on reading the old one.
 */
static bool
has_changed(const ImportFile *file)
{
	const struct stat *then = &file->opened;
	struct stat now;

	if (fstat(file->fd, &now) != 0)
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not stat file \"%s\": %m", file->name)));
	return now.st_size != then->st_size || !is_same_time(now.st_mtim, then->st_mtim) ||
		   (now.st_nlink == then->st_nlink && !is_same_time(now.st_ctim, then->st_ctim));
}

/* Reads from one of the server's files, and returns how much there was. */
static size_t
read_local(ImportFile *file, uint64 offset, size_t len, char *dest)
{
	size_t done = 0;

	while (done < len)
	{
		ssize_t count;

		CHECK_FOR_INTERRUPTS();
		pgstat_report_wait_start(WAIT_EVENT_COPY_FILE_READ);
		count = pg_pread(file->fd, dest + done, len - done, (off_t) (offset + done));
		pgstat_report_wait_end();
		if (count == 0)
			break;
		if (count > 0)
			done += count;
		else if (errno != EINTR)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not read file \"%s\": %m", file->name)));
	}
	return done;
}

void
import_file_read(ImportFile *file, uint64 offset, size_t len, char *dest)
{
	size_t done = 0;

	if (file->place != NULL)
	{
		if (!fuse_s3_read_version(file->place, file->name, file->etag,
								  &(FuseObjectRange){offset, len, dest}, 1))
			report_missing_object(file);
		return;
	}
	if (file->spool == NULL)
		done = read_local(file, offset, len, dest);
	else if (BufFileSeek(file->spool, 0, (off_t) offset, SEEK_SET) == 0)
		done = BufFileRead(file->spool, dest, len);
	if (done < len || (file->fd >= 0 && has_changed(file)))
		fuse_channel_report_change(file->label);
}

void
import_file_close(ImportFile *file)
{
	if (file->spool != NULL)
		BufFileClose(file->spool);
	if (file->fd >= 0)
		CloseTransientFile(file->fd);
	file->spool = NULL;
	file->fd = -1;
}

void
import_file_forget(ImportFile *file)
{
	file->fd = -1;
}

/* ---- For parallel workers ---- */

uint64
import_files_measure(List *files)
{
	uint64 total = 0;
	ListCell *cell;

	foreach(cell, files)
	{
		ImportFile *file = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (file->place != NULL || file->spool != NULL ||
			(file->fd < 0 && stat(file->name, &file->opened) != 0))
			return 0;
		total += file->opened.st_size;
	}
	return total;
}

void
import_files_share(List *files, StringInfo out)
{
	ListCell *cell;

	foreach(cell, files)
	{
		ImportFile *file = lfirst(cell);

		file->is_pinned = true;
		appendBinaryStringInfo(out, file->name, (int) strlen(file->name) + 1);
		appendBinaryStringInfo(out, (const char *) &file->opened, sizeof(struct stat));
	}
	appendStringInfoChar(out, '\0');
}

List *
import_files_restore(const char *shared)
{
	List *files = NIL;

	for (; *shared != '\0'; shared += sizeof(struct stat))
	{
		ImportFile *file = make_file(shared, shared, NULL);

		shared += strlen(shared) + 1;
		memcpy(&file->opened, shared, sizeof(struct stat));
		file->is_pinned = true;
		files = lappend(files, file);
	}
	return files;
}
