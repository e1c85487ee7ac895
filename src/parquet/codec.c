/*
 * codec.c
 *		The compression codecs, over the system's libraries.
 */
#include "postgres.h"

#include <lz4.h>
#include <snappy-c.h>
#include <zstd.h>

#include "parquet/buffer.h"
#include "parquet/codec.h"

/* Higher levels gain little on pages this small, and slow down loading. */
#define ZSTD_LEVEL 1

typedef struct CodecMethods
{
	const char *name;
	size_t (*bound)(size_t len);

	/* Returns the compressed length; 0 on failure. */
	Size (*compress)(const char *source, Size len, char *dest, Size capacity);

	/* False unless it made exactly dest_len bytes. */
	bool (*decompress)(const char *source, Size len, char *dest, Size dest_len);
} CodecMethods;

/* No compression: the bound. */
static size_t
none_bound(size_t len)
{
	return len;
}

/* No compression: a copy in. */
static Size
none_compress(const char *source, Size len, char *dest, Size capacity)
{
	memcpy(dest, source, len);
	return len;
}

/* No compression: a copy out. */
static bool
none_decompress(const char *source, Size len, char *dest, Size dest_len)
{
	memcpy(dest, source, Min(len, dest_len));
	return len == dest_len;
}

/* Makes a raw Snappy block. */
static Size
snappy_block_compress(const char *source, Size len, char *dest, Size capacity)
{
	return snappy_compress(source, len, dest, &capacity) == SNAPPY_OK ? capacity : 0;
}

/* Reads a raw Snappy block. */
static bool
snappy_block_decompress(const char *source, Size len, char *dest, Size dest_len)
{
	size_t made = dest_len;

	return snappy_uncompress(source, len, dest, &made) == SNAPPY_OK && made == dest_len;
}

/* Reports that a library could not allocate its state. */
static void
out_of_memory(void)
{
	ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
					errdetail("Could not create a zstd context.")));
}

/* Makes a Zstandard frame.  The context is costly to set up, so the backend keeps it. */
static Size
zstd_compress(const char *source, Size len, char *dest, Size capacity)
{
	static ZSTD_CCtx *context = NULL;
	size_t made;

	if (context == NULL && (context = ZSTD_createCCtx()) == NULL)
		out_of_memory();
	made = ZSTD_compressCCtx(context, dest, capacity, source, len, ZSTD_LEVEL);
	return ZSTD_isError(made) ? 0 : made;
}

/* Reads Zstandard frames. */
static bool
zstd_decompress(const char *source, Size len, char *dest, Size dest_len)
{
	static ZSTD_DCtx *context = NULL;

	if (context == NULL && (context = ZSTD_createDCtx()) == NULL)
		out_of_memory();
	return ZSTD_decompressDCtx(context, dest, dest_len, source, len) == dest_len;
}

/* The longest that an LZ4 block can be. */
static size_t
lz4_bound(size_t len)
{
	return LZ4_COMPRESSBOUND(len);
}

/* Makes a raw LZ4 block. */
static Size
lz4_compress(const char *source, Size len, char *dest, Size capacity)
{
	return LZ4_compress_default(source, dest, (int) len, (int) capacity);
}

/* Reads a raw LZ4 block. */
static bool
lz4_decompress(const char *source, Size len, char *dest, Size dest_len)
{
	return LZ4_decompress_safe(source, dest, (int) len, (int) dest_len) == (int) dest_len;
}

static const CodecMethods codecs[] = {
	[PARQUET_CODEC_NONE] = {"none", none_bound, none_compress, none_decompress},
	[PARQUET_CODEC_SNAPPY] = {"snappy", snappy_max_compressed_length, snappy_block_compress,
							  snappy_block_decompress},
	[PARQUET_CODEC_ZSTD] = {"zstd", ZSTD_compressBound, zstd_compress, zstd_decompress},
	[PARQUET_CODEC_LZ4_RAW] = {"lz4", lz4_bound, lz4_compress, lz4_decompress},
};

/* A codec's entry.  The number may come from stored bytes. */
static const CodecMethods *
codec_methods(ParquetCodec codec)
{
	if ((uint32) codec >= lengthof(codecs) || codecs[codec].name == NULL)
		parquet_unsupported(psprintf("compression codec %d", (int) codec));
	return &codecs[codec];
}

/* The name that users write. */
const char *
parquet_codec_name(ParquetCodec codec)
{
	return codec_methods(codec)->name;
}

/* Looks a codec up by name. */
bool
parquet_codec_by_name(const char *name, ParquetCodec *codec)
{
	for (int i = 0; i < lengthof(codecs); i++)
	{
		if (codecs[i].name != NULL && pg_strcasecmp(name, codecs[i].name) == 0)
		{
			*codec = i;
			return true;
		}
	}
	return false;
}

/* The room that compression needs. */
Size
parquet_compress_bound(ParquetCodec codec, Size len)
{
	return codec_methods(codec)->bound(len);
}

/* Compresses at least one byte. */
Size
parquet_compress(ParquetCodec codec, const char *source, Size len, char *dest)
{
	const CodecMethods *methods = codec_methods(codec);
	Size made = methods->compress(source, len, dest, methods->bound(len));

	if (made == 0)
		elog(ERROR, "could not compress %zu bytes with %s", len, methods->name);
	return made;
}

/* Decompresses a page. */
void
parquet_decompress(ParquetCodec codec, const char *source, Size len, char *dest, Size dest_len)
{
	if (!codec_methods(codec)->decompress(source, len, dest, dest_len))
		parquet_corrupt("A page could not be decompressed.");
}
