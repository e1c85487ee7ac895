/*
 * crc.h
 *		The checksum of Parquet pages.
 */
#ifndef FUSE_PARQUET_CRC_H
#define FUSE_PARQUET_CRC_H

/* Extends the CRC-32 of gzip and zlib over more bytes.  Start from 0. */
extern uint32 parquet_crc32(uint32 crc, const char *data, Size len);

#endif /* FUSE_PARQUET_CRC_H */
