/*
 * codec.h
 *		The compression codecs of Parquet pages.
 */
#ifndef FUSE_PARQUET_CODEC_H
#define FUSE_PARQUET_CODEC_H

/* The values are those of CompressionCodec in parquet.thrift. */
typedef enum ParquetCodec
{
	PARQUET_CODEC_NONE = 0,
	PARQUET_CODEC_SNAPPY = 1,
	PARQUET_CODEC_ZSTD = 6,
	PARQUET_CODEC_LZ4_RAW = 7
} ParquetCodec;

/* The name that users write: "none", "snappy", "zstd" or "lz4". */
extern const char *parquet_codec_name(ParquetCodec codec);

/* The reverse, ignoring case; false for an unknown name. */
extern bool parquet_codec_by_name(const char *name, ParquetCodec *codec);

/* The room that parquet_compress() needs for "len" bytes. */
extern Size parquet_compress_bound(ParquetCodec codec, Size len);

/* Compresses into dest, and returns the new length. */
extern Size parquet_compress(ParquetCodec codec, const char *source, Size len, char *dest);

/* Decompresses to exactly dest_len bytes, or raises an error.  Both lengths are below 2 GB. */
extern void parquet_decompress(ParquetCodec codec, const char *source, Size len, char *dest,
							   Size dest_len);

#endif /* FUSE_PARQUET_CODEC_H */
