/*
 * checksum.h
 *		The checksum of manifest entries, the metapage and the block directory.
 */
#ifndef FUSE_CHECKSUM_H
#define FUSE_CHECKSUM_H

#include "port/pg_crc32c.h"

static inline uint32
fuse_crc32c(const void *data, Size len)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, len);
	FIN_CRC32C(crc);
	return crc;
}

#endif /* FUSE_CHECKSUM_H */
