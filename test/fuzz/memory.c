/*
 * memory.c
 *		Memory contexts that hide nothing from AddressSanitizer.
 *
 * PostgreSQL's own round sizes up and reuse what is freed.  Only version 15 lets a library bring
 * another kind.
 */
#include "postgres.h"

#include <sanitizer/asan_interface.h>

#include "utils/memutils.h"

#include "fuzz.h"

/* For the functions that use the headers of chunks, which are poisoned. */
#define UNCHECKED __attribute__((no_sanitize("address")))

typedef struct ExactContext
{
	MemoryContextData header;
	struct Chunk *chunks;
} ExactContext;

/* Its size leaves the data aligned to 8 bytes but not 16, which is all that palloc() promises. */
typedef struct Chunk
{
	struct Chunk *next;
	struct Chunk **link; /* what points at this one */
	Size size;
	Size unused;
	MemoryContext context; /* where pfree() looks for it */
} Chunk;

/* Allocates a chunk. */
static UNCHECKED void *
exact_alloc(MemoryContext context, Size size)
{
	ExactContext *exact = (ExactContext *) context;
	Chunk *chunk = malloc(sizeof(Chunk) + size);

	chunk->size = size;
	chunk->context = context;
	chunk->link = &exact->chunks;
	chunk->next = exact->chunks;
	if (chunk->next != NULL)
		chunk->next->link = &chunk->next;
	exact->chunks = chunk;
	context->mem_allocated += sizeof(Chunk) + size;
	ASAN_POISON_MEMORY_REGION(chunk, offsetof(Chunk, context));
	return chunk + 1;
}

/* Frees a chunk. */
static UNCHECKED void
exact_free(MemoryContext context, void *pointer)
{
	Chunk *chunk = (Chunk *) pointer - 1;

	*chunk->link = chunk->next; /* NOLINT(clang-analyzer-unix.Malloc): it can't follow the link */
	if (chunk->next != NULL)
		chunk->next->link = chunk->link;
	context->mem_allocated -= sizeof(Chunk) + chunk->size;
	free(chunk);
}

/* The size of a chunk, with its header. */
static UNCHECKED Size
exact_space(MemoryContext context, void *pointer)
{
	return sizeof(Chunk) + ((Chunk *) pointer)[-1].size;
}

/* Resizes a chunk, which always moves it. */
static void *
exact_realloc(MemoryContext context, void *pointer, Size size)
{
	Size old_size = exact_space(context, pointer) - sizeof(Chunk);
	void *moved = memcpy(exact_alloc(context, size), pointer, Min(size, old_size));

	exact_free(context, pointer);
	return moved;
}

/* Whether there is no chunk. */
static bool
exact_is_empty(MemoryContext context)
{
	return ((ExactContext *) context)->chunks == NULL;
}

/* Frees all chunks. */
static void
exact_reset(MemoryContext context)
{
	while (!exact_is_empty(context))
		exact_free(context, ((ExactContext *) context)->chunks + 1);
}

/* Frees the context too. */
static void
exact_delete(MemoryContext context)
{
	exact_reset(context);
	free(context);
}

/* There are no statistics to print. */
static void
exact_stats(MemoryContext context, MemoryStatsPrintFunc print, void *arg,
			MemoryContextCounters *totals, bool to_stderr)
{
}

#ifdef MEMORY_CONTEXT_CHECKING
/* The sanitizer does the checking. */
static void
exact_check(MemoryContext context)
{
}
#endif

static const MemoryContextMethods exact_methods = {
	.alloc = exact_alloc,
	.free_p = exact_free,
	.realloc = exact_realloc,
	.reset = exact_reset,
	.delete_context = exact_delete,
	.get_chunk_space = exact_space,
	.is_empty = exact_is_empty,
	.stats = exact_stats,
#ifdef MEMORY_CONTEXT_CHECKING
	.check = exact_check,
#endif
};

/* Makes a context. */
MemoryContext
fuzz_context_create(MemoryContext parent, const char *name)
{
	ExactContext *exact = calloc(1, sizeof(ExactContext));
	MemoryContext context = (MemoryContext) exact;

	MemoryContextCreate(context, T_AllocSetContext, &exact_methods, parent, name);
	return context;
}

REPLACE(AllocSetContextCreateInternal);

/* Every context that the library makes is one of these. */
MemoryContext
fuzz_AllocSetContextCreateInternal(MemoryContext parent, const char *name, Size min_size,
								   Size first_block, Size max_block)
{
	return fuzz_context_create(parent, name);
}
