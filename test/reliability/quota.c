/*
 * quota.c
 *		An LD_PRELOAD library that makes one server's disk seem full, and fills nothing.
 *
 * QUOTA_FILE names a file that holds a Quota, which all processes map and quota.py sets.  As on a
 * real file system, the write that takes the last bytes is short, and later ones fail with ENOSPC.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Which writes take space.  Overwriting does on a file system that copies on write. */
enum Scope
{
	NOTHING,
	DATA_GROWTH,
	DATA_WRITES,
	WAL_WRITES
};

typedef struct Quota
{
	int64_t bytes_left;
	int64_t scope;
} Quota;

static volatile Quota *quota;

__attribute__((constructor)) static void
map_quota(void)
{
	const char *path = getenv("QUOTA_FILE");
	int fd = path ? open(path, O_RDWR) : -1;

	if (fd < 0)
		abort();
	quota = mmap(NULL, sizeof(Quota), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (quota == MAP_FAILED)
		abort();
	close(fd);
}

static int
is_in_scope(int fd, int64_t scope)
{
	char link[64];
	char path[4096] = {0};

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) < 0)
		return 0;
	if (scope == WAL_WRITES)
		return strstr(path, "/data/pg_wal/") != NULL;
	return strstr(path, "/data/base/") || strstr(path, "/data/pg_tblspc/") ||
		   strstr(path, "/objects/");
}

/* How much of a write there is room for.  A negative offset stands for the file's own. */
static size_t
allowance(int fd, off_t offset, size_t len)
{
	int64_t scope = quota ? quota->scope : NOTHING;
	int64_t needed = (int64_t) len;
	int64_t left;
	struct stat status;

	if (scope == NOTHING || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
		!is_in_scope(fd, scope))
		return len;
	if (offset < 0)
		offset = lseek(fd, 0, SEEK_CUR);
	if (scope == DATA_GROWTH && offset < status.st_size)
		needed -= status.st_size - offset;
	if (needed <= 0)
		return len;

	left = __atomic_fetch_sub(&quota->bytes_left, needed, __ATOMIC_SEQ_CST);
	return left >= needed ? len : len - needed + (left > 0 ? left : 0);
}

static ssize_t
no_space(void)
{
	errno = ENOSPC;
	return -1;
}

ssize_t
write(int fd, const void *buf, size_t n)
{
	size_t room = allowance(fd, -1, n);

	return room == 0 && n > 0 ? no_space() : syscall(SYS_write, fd, buf, room);
}

ssize_t
pwrite(int fd, const void *buf, size_t n, off_t offset)
{
	size_t room = allowance(fd, offset, n);

	return room == 0 && n > 0 ? no_space() : syscall(SYS_pwrite64, fd, buf, room, offset);
}

ssize_t
pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
	size_t len = 0;
	size_t room;

	for (int i = 0; i < count; i++)
		len += iovec[i].iov_len;
	room = allowance(fd, offset, len);
	if (room == len)
		return syscall(SYS_pwritev, fd, iovec, count, offset, 0L);
	if (room == 0)
		return no_space();
	return syscall(SYS_pwrite64, fd, iovec->iov_base, room < iovec->iov_len ? room : iovec->iov_len,
				   offset);
}

int
posix_fallocate(int fd, off_t offset, off_t len)
{
	if (allowance(fd, offset, len) < (size_t) len)
		return ENOSPC;
	return fallocate(fd, 0, offset, len) == 0 ? 0 : errno;
}
