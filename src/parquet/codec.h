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

#endif /* FUSE_PARQUET_CODEC_H */
