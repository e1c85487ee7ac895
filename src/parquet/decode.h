/*
 * decode.h
 *		Turning one stored page into a vector.
 */
#ifndef FUSE_PARQUET_DECODE_H
#define FUSE_PARQUET_DECODE_H

#include "parquet/format.h"
#include "parquet/reader.h"

/* Holds the last page decoded.  Its buffers belong to the context in which it was initialized. */
typedef struct ParquetDecoder
{
	FuseVector vector; /* all of the page's rows; with codes, "values" is NULL */
	ParquetEncoding encoding;
	ParquetExtent
		stored_values;	  /* where its values are in the file; empty if they are compressed */
	ParquetExtent window; /* the part of the file that is in "stored" */
	uint64 prefetched;	  /* how far the source is fetching the chunk ahead of that */
	uintptr_t upcoming;	  /* the source's hint for the bytes after the window; 0 if not wanted */
	ParquetBuffer stored;
	ParquetBuffer decompressed;
	ParquetBuffer values;
	ParquetBuffer nulls;
} ParquetDecoder;

extern void parquet_decoder_init(ParquetDecoder *decoder);

/* Decodes a chunk's dictionary page. */
extern void parquet_decode_dictionary(ParquetDecoder *decoder, const ParquetColumn *column,
									  int group);

/* Decodes a data page.  "in_order" says that the chunk's next pages are likely to follow. */
extern void parquet_decode_page(ParquetDecoder *decoder, const ParquetColumn *column, int group,
								const ParquetPageLocation *location, int dictionary_size,
								bool in_order);

/*
 * Decodes a foreign dictionary or data page, from a padded body that must outlast the vector.  The
 * caller has bounded the header's sizes.  It may allocate in CurrentMemoryContext.  A page that
 * would take more than "room" bytes is refused before they are allocated.
 */
extern void parquet_decode_foreign(ParquetDecoder *decoder, const ParquetField *field,
								   ParquetCodec codec, ParquetPageHeader *header, const char *body,
								   int dictionary_size, int64 room);

/* Points a vector at rows of the decoder's page.  If it has codes, its dictionary is left unset. */
static inline void
parquet_slice_page(const ParquetDecoder *decoder, Size first, int count, FuseVector *vector)
{
	*vector = decoder->vector;
	vector->count = count;
	if (vector->nulls != NULL)
		vector->nulls += first;
	if (vector->codes != NULL)
		vector->codes += first;
	else
		vector->values = (const char *) vector->values + first * fuse_rep_width(vector->rep);
}

#endif /* FUSE_PARQUET_DECODE_H */
