/*
 * partition.c
 *		Partitions keep chunks in memory, which may be shared, and in files.
 *
 * Each process writes only to its own outbox, so nothing is locked.  Its first shared chunks go in the
 * outbox itself, which spares a few rows the making of a shared memory segment.  Further ones go in
 * slabs, and from the first that is not allowed there, in a file for each partition.
 *
 * A shared file is opened by each reader.  A private one has no name, so its readers take turns with
 * the writer's handle, and each remembers its place.
 */
#include "postgres.h"

#include <fcntl.h>

#include "access/parallel.h"
#include "nodes/pg_list.h"
#include "port/atomics.h"
#include "storage/buffile.h"

#include "compat.h"
#include "rows/partition.h"

#define OUTBOX_SPACE ((Size) 16 * 1024)
#define MAX_SLAB_SIZE ((Size) 1024 * 1024)

/*
 * The address of a private chunk.  For a shared one, a dsa_pointer or, if odd, one more than an offset
 * from the FuseSharedPartitions.  0 for none.
 */
typedef uint64 ChunkLink;

/* A chunk in memory. */
typedef struct Chunk
{
	ChunkLink next;
	char data[FLEXIBLE_ARRAY_MEMBER];
} Chunk;

/* What one process has written. */
typedef struct Outbox
{
	ChunkLink first[FUSE_MAX_PARTITIONS];
	bool has_file[FUSE_MAX_PARTITIONS];
	dsa_pointer slabs; /* each begins with the pointer to the one before */
	uint64 space[OUTBOX_SPACE / sizeof(uint64)];
} Outbox;

struct FuseSharedPartitions
{
	int number;
	int processes;
	pg_atomic_uint32 claimed;
	Outbox outboxes[FLEXIBLE_ARRAY_MEMBER];
};

struct FusePartitions
{
	FuseExchange exchange; /* all NULL if private */
	MemoryContext context;
	int count;
	int nwriters;
	Outbox *outboxes;
	Outbox *own;
	List *private_slabs;
	int claimed; /* of private ones */
	List *readers;

	/* Writing. */
	BufFile *files[FUSE_MAX_PARTITIONS];
	bool uses_files;
	bool writing_ended;
	Chunk *last[FUSE_MAX_PARTITIONS];
	ChunkLink free_start;
	Size free_size;
	Size allocated;
};

struct FusePartitionReader
{
	FusePartitions *partitions;
	int partition;
	int writer;
	ChunkLink next_chunk;
	bool file_is_next; /* the writer has one, which comes after its chunks in memory */
	BufFile *file;
	int file_number; /* with the offset, its place in a private file */
	off_t offset;
	char *buffer;
	Size buffer_size;
};

/* ---- Shared state ---- */

Size
fuse_partitions_shared_size(int processes)
{
	return add_size(offsetof(FuseSharedPartitions, outboxes), mul_size(processes, sizeof(Outbox)));
}

void
fuse_partitions_share(const FuseExchange *exchange, int processes, int number)
{
	FuseSharedPartitions *shared = exchange->shared;

	shared->number = number;
	shared->processes = processes;
	pg_atomic_init_u32(&shared->claimed, 0);
	for (int i = 0; i < processes; i++)
		memset(&shared->outboxes[i], 0, offsetof(Outbox, space));
}

void
fuse_partitions_reshare(const FuseExchange *exchange)
{
	FuseSharedPartitions *shared = exchange->shared;

	for (int i = 0; i < shared->processes; i++)
	{
		dsa_pointer slab = shared->outboxes[i].slabs;

		while (DsaPointerIsValid(slab))
		{
			dsa_pointer before = *(dsa_pointer *) dsa_get_address(exchange->area, slab);

			dsa_free(exchange->area, slab);
			slab = before;
		}
	}
	fuse_partitions_share(exchange, shared->processes, shared->number);
}

/* This process's number among the writers. */
static int
own_number(void)
{
	return ParallelWorkerNumber + 1;
}

static Chunk *
chunk_at(const FuseExchange *exchange, ChunkLink link)
{
	if (exchange->shared == NULL)
		return (Chunk *) (uintptr_t) link;
	if (link & 1)
		return (Chunk *) ((char *) exchange->shared + link - 1);
	return dsa_get_address(exchange->area, link);
}

/* The name of a shared file, in MAXPGPATH bytes. */
static void
name_file(char *name, const FusePartitions *partitions, int writer, int partition)
{
	snprintf(name, MAXPGPATH, "g%d.w%d.p%d", partitions->exchange.shared->number, writer,
			 partition);
}

FusePartitions *
fuse_partitions_open(const FuseExchange *exchange, int count)
{
	FusePartitions *partitions = palloc0(sizeof(FusePartitions));

	partitions->context = CurrentMemoryContext;
	partitions->count = count;
	if (exchange == NULL)
	{
		partitions->nwriters = 1;
		partitions->own = partitions->outboxes = palloc0(offsetof(Outbox, space));
		return partitions;
	}

	Assert(own_number() < exchange->shared->processes);
	partitions->exchange = *exchange;
	partitions->nwriters = exchange->shared->processes;
	partitions->outboxes = exchange->shared->outboxes;
	partitions->own = &partitions->outboxes[own_number()];
	partitions->free_start = (char *) partitions->own->space - (char *) exchange->shared + 1;
	partitions->free_size = OUTBOX_SPACE;
	return partitions;
}

/* ---- Writing ---- */

/* Allocates a slab, whose first word is ours; 0 if shared memory has run out. */
static ChunkLink
allocate_slab(FusePartitions *partitions, Size size)
{
	dsa_area *area = partitions->exchange.area;
	dsa_pointer slab;

	if (area == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(partitions->context);

		partitions->private_slabs =
			lappend(partitions->private_slabs, palloc_extended(size, MCXT_ALLOC_HUGE));
		MemoryContextSwitchTo(caller);
		return (uintptr_t) llast(partitions->private_slabs);
	}
	slab = dsa_allocate_extended(area, size, DSA_ALLOC_HUGE | DSA_ALLOC_NO_OOM);
	if (DsaPointerIsValid(slab))
	{
		*(dsa_pointer *) dsa_get_address(area, slab) = partitions->own->slabs;
		partitions->own->slabs = slab;
	}
	return slab;
}

/* Starts a slab with room for "size" bytes, if that is allowed. */
static bool
add_slab(FusePartitions *partitions, Size size, Size allowance)
{
	Size planned = Min(Max(partitions->allocated, 4 * OUTBOX_SPACE), MAX_SLAB_SIZE);
	Size slab_size = Max(planned, size + sizeof(uint64));
	ChunkLink slab;

	if (partitions->allocated + slab_size > allowance ||
		(slab = allocate_slab(partitions, slab_size)) == 0)
		return false;
	partitions->allocated += slab_size;
	partitions->free_start = slab + sizeof(uint64);
	partitions->free_size = slab_size - sizeof(uint64);
	return true;
}

/* Adds a chunk to memory, if that is allowed. */
static bool
write_to_memory(FusePartitions *partitions, int partition, const char *data, Size size,
				Size allowance)
{
	Size space = MAXALIGN(offsetof(Chunk, data) + size);
	Chunk *chunk;

	if (space > partitions->free_size && !add_slab(partitions, space, allowance))
		return false;
	chunk = chunk_at(&partitions->exchange, partitions->free_start);
	chunk->next = 0;
	memcpy(chunk->data, data, size);

	if (partitions->last[partition] == NULL)
		partitions->own->first[partition] = partitions->free_start;
	else
		partitions->last[partition]->next = partitions->free_start;
	partitions->last[partition] = chunk;
	partitions->free_start += space;
	partitions->free_size -= space;
	return true;
}

/* Makes this process's file for a partition. */
static BufFile *
create_file(FusePartitions *partitions, int partition)
{
	MemoryContext caller = MemoryContextSwitchTo(partitions->context);
	FuseExchange *exchange = &partitions->exchange;
	char name[MAXPGPATH];
	BufFile *file;

	if (exchange->shared == NULL)
		file = BufFileCreateTemp(false);
	else
	{
		name_file(name, partitions, own_number(), partition);
		file = BufFileCreateFileSet(&exchange->files->fs, name);
	}
	partitions->own->has_file[partition] = true;
	MemoryContextSwitchTo(caller);
	return file;
}

Size
fuse_partitions_write(FusePartitions *partitions, int partition, char *data, Size size,
					  Size allowance)
{
	Assert(!partitions->writing_ended && partition < partitions->count);
	if (!partitions->uses_files && write_to_memory(partitions, partition, data, size, allowance))
		return 0;

	partitions->uses_files = true;
	if (partitions->files[partition] == NULL)
		partitions->files[partition] = create_file(partitions, partition);
	BufFileWrite(partitions->files[partition], &size, sizeof(size));
	BufFileWrite(partitions->files[partition], data, size);
	return sizeof(size) + size;
}

Size
fuse_partitions_memory(const FusePartitions *partitions)
{
	return partitions->allocated;
}

static void
close_files(FusePartitions *partitions)
{
	for (int i = 0; i < FUSE_MAX_PARTITIONS; i++)
	{
		if (partitions->files[i] != NULL)
			BufFileClose(partitions->files[i]);
		partitions->files[i] = NULL;
	}
}

/* Lets others read what was written.  Private files would vanish if they were closed. */
void
fuse_partitions_end_writing(FusePartitions *partitions)
{
	partitions->writing_ended = true;
	if (partitions->exchange.shared != NULL)
		close_files(partitions);
}

/* ---- Reading ---- */

int
fuse_partitions_claim(FusePartitions *partitions)
{
	FuseSharedPartitions *shared = partitions->exchange.shared;
	uint32 next = shared ? pg_atomic_fetch_add_u32(&shared->claimed, 1) : partitions->claimed++;

	return next < partitions->count ? (int) next : -1;
}

FusePartitionReader *
fuse_partitions_reader(FusePartitions *partitions)
{
	MemoryContext caller = MemoryContextSwitchTo(partitions->context);
	FusePartitionReader *reader = palloc0(sizeof(FusePartitionReader));

	reader->partitions = partitions;
	reader->writer = partitions->nwriters - 1;
	partitions->readers = lappend(partitions->readers, reader);
	MemoryContextSwitchTo(caller);
	return reader;
}

static void
open_file(FusePartitionReader *reader)
{
	FusePartitions *partitions = reader->partitions;
	MemoryContext caller = MemoryContextSwitchTo(partitions->context);
	char name[MAXPGPATH];

	if (partitions->exchange.shared == NULL)
		reader->file = partitions->files[reader->partition];
	else
	{
		name_file(name, partitions, reader->writer, reader->partition);
		reader->file = BufFileOpenFileSet(&partitions->exchange.files->fs, name, O_RDONLY, false);
	}
	reader->file_is_next = false;
	reader->file_number = 0;
	reader->offset = 0;
	MemoryContextSwitchTo(caller);
}

static void
leave_file(FusePartitionReader *reader)
{
	if (reader->file != NULL && reader->partitions->exchange.shared != NULL)
		BufFileClose(reader->file);
	reader->file = NULL;
}

void
fuse_partitions_seek(FusePartitionReader *reader, int partition)
{
	Assert(reader->partitions->writing_ended);
	leave_file(reader);
	reader->partition = partition;
	reader->writer = -1;
	reader->next_chunk = 0;
	reader->file_is_next = false;
}

/* Reads a chunk into the buffer, or at the file's end leaves it and returns false. */
static bool
read_from_file(FusePartitionReader *reader)
{
	Size size;

	if (BufFileSeek(reader->file, reader->file_number, reader->offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in temporary file"));
	if (BufFileReadMaybeEOF(reader->file, &size, sizeof(size), true) == 0)
	{
		leave_file(reader);
		return false;
	}
	if (size > reader->buffer_size)
	{
		if (reader->buffer != NULL)
			pfree(reader->buffer);
		reader->buffer = MemoryContextAlloc(reader->partitions->context, size);
		reader->buffer_size = size;
	}
	BufFileReadExact(reader->file, reader->buffer, size);
	BufFileTell(reader->file, &reader->file_number, &reader->offset);
	return true;
}

const char *
fuse_partitions_read(FusePartitionReader *reader)
{
	FusePartitions *partitions = reader->partitions;

	for (;;)
	{
		Outbox *outbox;

		if (reader->next_chunk != 0)
		{
			Chunk *chunk = chunk_at(&partitions->exchange, reader->next_chunk);

			reader->next_chunk = chunk->next;
			return chunk->data;
		}
		if (reader->file_is_next)
			open_file(reader);
		if (reader->file != NULL && read_from_file(reader))
			return reader->buffer;
		if (reader->writer + 1 == partitions->nwriters)
			return NULL;

		outbox = &partitions->outboxes[++reader->writer];
		reader->next_chunk = outbox->first[reader->partition];
		reader->file_is_next = outbox->has_file[reader->partition];
	}
}

void
fuse_partitions_discard(FusePartitions *partitions, int partition)
{
	char name[MAXPGPATH];
	ListCell *cell;

	foreach(cell, partitions->readers)
	{
		if (((FusePartitionReader *) lfirst(cell))->partition == partition)
			leave_file(lfirst(cell));
	}
	if (partitions->files[partition] != NULL)
		BufFileClose(partitions->files[partition]);
	partitions->files[partition] = NULL;

	for (int i = 0; partitions->exchange.shared != NULL && i < partitions->nwriters; i++)
	{
		if (!partitions->outboxes[i].has_file[partition])
			continue;
		name_file(name, partitions, i, partition);
		BufFileDeleteFileSet(&partitions->exchange.files->fs, name, false);
	}
}

void
fuse_partitions_close(FusePartitions *partitions)
{
	ListCell *cell;

	foreach(cell, partitions->readers)
	{
		FusePartitionReader *reader = lfirst(cell);

		leave_file(reader);
		if (reader->buffer != NULL)
			pfree(reader->buffer);
	}
	close_files(partitions);
	list_free_deep(partitions->readers);
	list_free_deep(partitions->private_slabs);
	if (partitions->exchange.shared == NULL)
		pfree(partitions->own);
	pfree(partitions);
}
