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
	PARQUET_CODEC_GZIP = 2,
	PARQUET_CODEC_LZO = 3,
	PARQUET_CODEC_BROTLI = 4,
	PARQUET_CODEC_LZ4_LEGACY = 5,
	PARQUET_CODEC_ZSTD = 6,
	PARQUET_CODEC_LZ4_RAW = 7
} ParquetCodec;

/* How hard a codec searches for matches. */
typedef enum ParquetEffort
{
	PARQUET_QUICK,
	PARQUET_THOROUGH
} ParquetEffort;

/* The name that users write: "none", "snappy", "zstd" or "lz4". */
extern const char *parquet_codec_name(ParquetCodec codec);

/* The reverse, ignoring case; false unless it names a codec that we write. */
extern bool parquet_codec_by_name(const char *name, ParquetCodec *codec);

/* Raises an error that names the codec, unless we can read it. */
extern void parquet_require_codec(ParquetCodec codec);

/* The most that "len" bytes can decompress to. */
extern Size parquet_decompress_bound(ParquetCodec codec, Size len);

/* The room that parquet_compress() needs for "len" bytes. */
extern Size parquet_compress_bound(ParquetCodec codec, Size len);

/* Compresses into dest, and returns the new length.  The first "head" bytes are unlike the rest. */
extern Size parquet_compress(ParquetCodec codec, ParquetEffort effort, const char *source, Size len,
							 Size head, char *dest);

/* Decompresses to exactly dest_len bytes, or raises an error.  Both lengths are below 2 GB. */
extern void parquet_decompress(ParquetCodec codec, const char *source, Size len, char *dest,
							   Size dest_len);

#endif /* FUSE_PARQUET_CODEC_H */
