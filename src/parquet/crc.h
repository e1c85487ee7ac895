/*
 * crc.h
 *		The checksum of Parquet pages.
 */
#ifndef FUSE_PARQUET_CRC_H
#define FUSE_PARQUET_CRC_H

/* Extends the CRC-32 of gzip and zlib over more bytes.  Start from 0. */
extern uint32 parquet_crc32(uint32 crc, const char *data, Size len);

/*
 * A checksum keeps the processor busy and the memory idle, so this one also brings as many bytes
 * into the cache from the address "upcoming", which need not be valid.
 */
extern uint32 parquet_crc32_prefetching(uint32 crc, const char *data, Size len, uintptr_t upcoming);

#endif /* FUSE_PARQUET_CRC_H */
