/*
 * codec.c
 *		Compresses and decompresses pages with the system's libraries.
 */
#include "postgres.h"

#include <lz4.h>
#include <lz4hc.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "port/pg_bswap.h"

#include "parquet/buffer.h"
#include "parquet/codec.h"

/* On most pages, which are small, higher levels gain little and slow down loading. */
#define ZSTD_QUICK_LEVEL 1
#define ZSTD_THOROUGH_LEVEL 8
#define LZ4_THOROUGH_LEVEL 4

/* A shorter head doesn't repay the header of a block of its own. */
#define MIN_ZSTD_HEAD 256

/* Added to the window's bits, this has zlib take its own header as well as gzip's. */
#define ZLIB_DETECT_HEADER 32

/* What to compress: see parquet_compress(). */
typedef struct CodecInput
{
	const char *data;
	Size len;
	Size head;
	ParquetEffort effort;
} CodecInput;

typedef struct CodecMethods
{
	const char *name;
	int max_ratio; /* that its format can reach */
	size_t (*bound)(size_t len);

	/* Returns the compressed length; 0 on failure.  NULL if we don't write the codec. */
	Size (*compress)(const CodecInput *in, char *dest, Size capacity);

	/* False unless it made exactly dest_len bytes.  NULL if we don't read the codec. */
	bool (*decompress)(const char *source, Size len, char *dest, Size dest_len);
} CodecMethods;

static size_t
none_bound(size_t len)
{
	return len;
}

static Size
none_compress(const CodecInput *in, char *dest, Size capacity)
{
	memcpy(dest, in->data, in->len);
	return in->len;
}

static bool
none_decompress(const char *source, Size len, char *dest, Size dest_len)
{
	memcpy(dest, source, Min(len, dest_len));
	return len == dest_len;
}

static Size
snappy_block_compress(const CodecInput *in, char *dest, Size capacity)
{
	return snappy_compress(in->data, in->len, dest, &capacity) == SNAPPY_OK ? capacity : 0;
}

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
					errdetail("Could not create a compression context.")));
}

/* Makes a frame whose head is a block of its own, so that the rest gets an entropy code to suit it. */
static Size
zstd_compress_parts(ZSTD_CCtx *context, int level, const CodecInput *in, char *dest, Size capacity)
{
	ZSTD_inBuffer head = {in->data, in->head, 0};
	ZSTD_inBuffer rest = {in->data + in->head, in->len - in->head, 0};
	ZSTD_outBuffer out = {dest, capacity, 0};

	if (ZSTD_isError(ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters)) ||
		ZSTD_isError(ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level)) ||
		ZSTD_isError(ZSTD_CCtx_setPledgedSrcSize(context, in->len)) ||
		ZSTD_compressStream2(context, &out, &head, ZSTD_e_flush) != 0 ||
		ZSTD_compressStream2(context, &out, &rest, ZSTD_e_end) != 0)
		return 0;
	return out.pos;
}

/* Makes a Zstandard frame.  The context is costly to set up, so the backend keeps it. */
static Size
zstd_compress(const CodecInput *in, char *dest, Size capacity)
{
	static ZSTD_CCtx *context = NULL;
	int level = in->effort == PARQUET_THOROUGH ? ZSTD_THOROUGH_LEVEL : ZSTD_QUICK_LEVEL;
	size_t made;

	if (context == NULL && (context = ZSTD_createCCtx()) == NULL)
		out_of_memory();
	if (in->head >= MIN_ZSTD_HEAD)
		return zstd_compress_parts(context, level, in, dest, capacity);
	made = ZSTD_compressCCtx(context, dest, capacity, in->data, in->len, level);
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

static size_t
lz4_bound(size_t len)
{
	return LZ4_COMPRESSBOUND(len);
}

static Size
lz4_compress(const CodecInput *in, char *dest, Size capacity)
{
	if (in->effort == PARQUET_THOROUGH)
		return LZ4_compress_HC(in->data, dest, (int) in->len, (int) capacity, LZ4_THOROUGH_LEVEL);
	return LZ4_compress_default(in->data, dest, (int) in->len, (int) capacity);
}

static bool
lz4_decompress(const char *source, Size len, char *dest, Size dest_len)
{
	return LZ4_decompress_safe(source, dest, (int) len, (int) dest_len) == (int) dest_len;
}

/* Consumes a big-endian length of Hadoop's framing; false if there is none. */
static bool
take_hadoop_length(ParquetInput *in, Size *len)
{
	if (parquet_remaining(in) < sizeof(uint32))
		return false;
	*len = pg_ntoh32(parquet_load32(parquet_take(in, sizeof(uint32))));
	return true;
}

/* Reads Hadoop's frames: each is its uncompressed length, then LZ4 blocks after their lengths. */
static bool
hadoop_decompress(ParquetInput in, char *dest, Size dest_len)
{
	Size frame_len;

	while (take_hadoop_length(&in, &frame_len))
	{
		if (frame_len > dest_len)
			return false;
		dest_len -= frame_len;
		do
		{
			Size len;
			int made;

			if (!take_hadoop_length(&in, &len))
				return frame_len == 0 && dest_len == 0;
			if (len > parquet_remaining(&in))
				return false;
			made = LZ4_decompress_safe(parquet_take(&in, len), dest, (int) len, (int) frame_len);
			if (made < 0)
				return false;
			dest += made;
			frame_len -= made;
		} while (frame_len > 0);
	}
	return dest_len == 0 && parquet_remaining(&in) == 0;
}

/* Writers disagreed on whether the deprecated LZ4 codec has frames, and nothing tells which. */
static bool
legacy_lz4_decompress(const char *source, Size len, char *dest, Size dest_len)
{
	return hadoop_decompress(parquet_input(source, len), dest, dest_len) ||
		   lz4_decompress(source, len, dest, dest_len);
}

/* Reads one or more gzip members, or zlib streams. */
static bool
gzip_decompress(const char *source, Size len, char *dest, Size dest_len)
{
	z_stream stream = {.next_in = (Bytef *) unconstify(char *, source),
					   .avail_in = len,
					   .next_out = (Bytef *) dest,
					   .avail_out = dest_len};
	int status;

	if (inflateInit2(&stream, MAX_WBITS + ZLIB_DETECT_HEADER) != Z_OK)
		out_of_memory();
	do
		status = inflate(&stream, Z_FINISH);
	while (status == Z_STREAM_END && stream.avail_in > 0 && inflateReset(&stream) == Z_OK);
	inflateEnd(&stream);
	return status == Z_STREAM_END && stream.avail_out == 0;
}

static const CodecMethods codecs[] = {
	[PARQUET_CODEC_NONE] = {"none", 1, none_bound, none_compress, none_decompress},
	[PARQUET_CODEC_SNAPPY] = {"snappy", 22, snappy_max_compressed_length, snappy_block_compress,
							  snappy_block_decompress},
	[PARQUET_CODEC_GZIP] = {"gzip", 1032, .decompress = gzip_decompress},
	[PARQUET_CODEC_LZO] = {"LZO"},
	[PARQUET_CODEC_BROTLI] = {"brotli"},
	[PARQUET_CODEC_LZ4_LEGACY] = {"legacy lz4", 255, .decompress = legacy_lz4_decompress},
	[PARQUET_CODEC_ZSTD] = {"zstd", 32768, ZSTD_compressBound, zstd_compress, zstd_decompress},
	[PARQUET_CODEC_LZ4_RAW] = {"lz4", 255, lz4_bound, lz4_compress, lz4_decompress},
};

/* Refuses a codec that we can't read.  The number may come from stored bytes. */
void
parquet_require_codec(ParquetCodec codec)
{
	if ((uint32) codec >= lengthof(codecs))
		parquet_unsupported(psprintf("compression codec %d", (int) codec));
	if (codecs[codec].decompress == NULL)
		parquet_unsupported(psprintf("%s compression", codecs[codec].name));
}

static const CodecMethods *
codec_methods(ParquetCodec codec)
{
	parquet_require_codec(codec);
	return &codecs[codec];
}

const char *
parquet_codec_name(ParquetCodec codec)
{
	return codec_methods(codec)->name;
}

bool
parquet_codec_by_name(const char *name, ParquetCodec *codec)
{
	for (int i = 0; i < lengthof(codecs); i++)
	{
		if (codecs[i].compress != NULL && pg_strcasecmp(name, codecs[i].name) == 0)
		{
			*codec = i;
			return true;
		}
	}
	return false;
}

Size
parquet_compress_bound(ParquetCodec codec, Size len)
{
	return codec_methods(codec)->bound(len);
}

/* Compresses at least one byte. */
Size
parquet_compress(ParquetCodec codec, ParquetEffort effort, const char *source, Size len, Size head,
				 char *dest)
{
	const CodecMethods *methods = codec_methods(codec);
	Size made =
		methods->compress(&(CodecInput){source, len, head, effort}, dest, methods->bound(len));

	if (made == 0)
		elog(ERROR, "could not compress %zu bytes with %s", len, methods->name);
	return made;
}

Size
parquet_decompress_bound(ParquetCodec codec, Size len)
{
	return len * codec_methods(codec)->max_ratio;
}

void
parquet_decompress(ParquetCodec codec, const char *source, Size len, char *dest, Size dest_len)
{
	if (!codec_methods(codec)->decompress(source, len, dest, dest_len))
		parquet_corrupt("A page could not be decompressed.");
}
