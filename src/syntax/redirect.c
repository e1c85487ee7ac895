/*
 * redirect.c
 *		Sending the calls of one of the server's functions to one of ours.
 *
 * The function's first instructions make way for a jump to a page of ours nearby:
 *
 *		function:  jump to "divert"				divert:    jump to the replacement
 *		rest:      ...							original:  the instructions that made way
 *														   jump to "rest"
 *
 * Only instructions on a short list are moved, and any other leaves the function alone.  The
 * server's code is never writable: a changed copy of its page is made executable and then takes the
 * page's place in one system call, so that a refusal at any step changes nothing.
 */
#include "postgres.h"

#include "syntax/redirect.h"

#if defined(__linux__) &&                                                                          \
	(defined(__x86_64__) || (defined(__aarch64__) && !defined(WORDS_BIGENDIAN)))

#include <sys/mman.h>
#include <unistd.h>

/* Where "original" starts in our page; "divert" is at 0. */
#define ORIGINAL_OFFSET 32

/* How far below the function our page may lie: within a direct jump on either processor. */
#define MAX_DISTANCE (96 * 1024 * 1024)
#define SEARCH_STEP (256 * 1024)

/* An instruction that works at any address.  Its leading bytes are matched, lowest first. */
typedef struct Movable
{
	uint32 bits;
	uint32 mask;
	int length;
	bool relative; /* it ends in a 32-bit distance from itself, which must be corrected */
} Movable;

#ifdef __x86_64__

#define JUMP_LENGTH 5

/* endbr64, which marks the target of an indirect call. */
static const uint32 landing = 0xfa1e0ff3;

static const Movable movables[] = {
	{0xfa1e0ff3, 0xffffffff, 4},   /* endbr64 */
	{0x000050, 0x0000f8, 1},	   /* push reg */
	{0x005041, 0x00f8ff, 2},	   /* push r8 to r15 */
	{0x00c089, 0x00c0ff, 2},	   /* mov reg, reg */
	{0xc08940, 0xc0fff0, 3},	   /* the same with a REX prefix */
	{0xec8348, 0xffffff, 4},	   /* sub rsp, imm8 */
	{0xec8148, 0xffffff, 7},	   /* sub rsp, imm32 */
	{0x058d48, 0xc7fffb, 7, true}, /* lea reg, [rip + distance] */
	{0x058b48, 0xc7fffb, 7, true}, /* mov reg, [rip + distance] */
};

/* jmp [rip], which the address follows. */
static const uint8 far_jump[] = {0xff, 0x25, 0, 0, 0, 0};

/* Writes the jump that, once it is at "from", leads to "to". */
static void
write_jump(uint8 *out, const uint8 *from, const uint8 *to)
{
	int32 distance = to - (from + JUMP_LENGTH);

	out[0] = 0xe9;
	memcpy(out + 1, &distance, sizeof(distance));
}

#else /* AArch64 */

#define JUMP_LENGTH 4

/* bti c, which marks the target of an indirect call. */
static const uint32 landing = 0xd503245f;

static const Movable movables[] = {
	{0xd503245f, 0xffffffff, 4}, /* bti c */
	{0xd503233f, 0xffffffbf, 4}, /* paciasp, pacibsp */
	{0xa98003e0, 0xffc003e0, 4}, /* stp reg, reg, [sp, imm]! */
	{0xd10003ff, 0xff8003ff, 4}, /* sub sp, sp, imm */
};

/* ldr x16, .+8 and br x16, which the address follows. */
static const uint32 far_jump[] = {0x58000050, 0xd61f0200};

/* Writes the jump that, once it is at "from", leads to "to". */
static void
write_jump(uint8 *out, const uint8 *from, const uint8 *to)
{
	uint32 branch = 0x14000000 | (((to - from) / 4) & 0x03ffffff);

	memcpy(out, &branch, sizeof(branch));
}

#endif

/* The entry for the instruction at this address, or NULL. */
static const Movable *
find_movable(const uint8 *code)
{
	uint32 bits;

	memcpy(&bits, code, sizeof(bits));
	for (int i = 0; i < lengthof(movables); i++)
		if ((bits & movables[i].mask) == movables[i].bits)
			return &movables[i];
	return NULL;
}

/* Writes "original": the instructions that a jump will cover, and a jump to those after them. */
static bool
write_original(uint8 *out, const uint8 *function)
{
	const uint8 *in = function;

	memcpy(out, &landing, sizeof(landing));
	out += sizeof(landing);

	while (in < function + JUMP_LENGTH)
	{
		const Movable *movable = find_movable(in);
		int32 distance;

		if (movable == NULL)
			return false;
		memcpy(out, in, movable->length);
		in += movable->length;
		out += movable->length;

		if (movable->relative)
		{
			memcpy(&distance, in - sizeof(distance), sizeof(distance));
			distance += in - out;
			memcpy(out - sizeof(distance), &distance, sizeof(distance));
		}
	}
	write_jump(out, out, in);
	return true;
}

/* Maps writable memory, at "hint" if that is free; NULL on failure. */
static uint8 *
map_memory(uintptr_t hint, size_t size)
{
	void *memory =
		mmap((void *) hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* Maps a page near an address.  It goes below, since the heap grows above the program. */
static uint8 *
map_near(uintptr_t address, size_t page_size)
{
	for (uintptr_t step = SEARCH_STEP; step <= MAX_DISTANCE && step < address; step += SEARCH_STEP)
	{
		uintptr_t hint = TYPEALIGN_DOWN(page_size, address - step);
		uint8 *page = map_memory(hint, page_size);

		if (page == NULL || (uintptr_t) page == hint)
			return page;
		munmap(page, page_size);
	}
	return NULL;
}

/* Turns writable memory into code. */
static bool
make_executable(uint8 *memory, size_t size)
{
	__builtin___clear_cache((char *) memory, (char *) memory + size);
	return mprotect(memory, size, PROT_READ | PROT_EXEC) == 0;
}

/* Puts a jump to "to" at the start of the function.  Returns the reason for a failure. */
static const char *
divert_entry(uint8 *function, const uint8 *to, size_t page_size)
{
	uint8 *pages = (uint8 *) TYPEALIGN_DOWN(page_size, function);
	size_t size = TYPEALIGN(page_size, function + JUMP_LENGTH - pages);
	uint8 *copy = map_memory(0, size);
	const char *failure;

	if (copy == NULL)
		return psprintf("could not map memory: %m");
	memcpy(copy, pages, size);
	write_jump(copy + (function - pages), function, to);

	if (make_executable(copy, size) &&
		mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, pages) != MAP_FAILED)
	{
		__builtin___clear_cache((char *) pages, (char *) pages + size);
		return NULL;
	}
	failure = psprintf("could not replace a page of code: %m");
	munmap(copy, size);
	return failure;
}

const char *
fuse_redirect(pg_funcptr_t function, pg_funcptr_t replacement, pg_funcptr_t *original)
{
	size_t page_size = sysconf(_SC_PAGESIZE);
	uint8 *page = map_near((uintptr_t) function, page_size);
	const char *failure;

	if (page == NULL)
		return "no memory is free near the function";
	memcpy(page, far_jump, sizeof(far_jump));
	memcpy(page + sizeof(far_jump), &replacement, sizeof(replacement));

	if (!write_original(page + ORIGINAL_OFFSET, (uint8 *) function))
		failure = "the function starts with an unknown instruction";
	else if (!make_executable(page, page_size))
		failure = psprintf("could not make memory executable: %m");
	else
		failure = divert_entry((uint8 *) function, page, page_size);

	if (failure != NULL)
		munmap(page, page_size);
	else
		*original = (pg_funcptr_t) (page + ORIGINAL_OFFSET);
	return failure;
}

#else

const char *
fuse_redirect(pg_funcptr_t function, pg_funcptr_t replacement, pg_funcptr_t *original)
{
	return "it needs Linux on x86-64 or AArch64";
}

#endif
