/*
 * outline.h
 *		Reading single values of a large page without keeping the page.
 */
#ifndef FUSE_PARQUET_OUTLINE_H
#define FUSE_PARQUET_OUTLINE_H

#include "parquet/decode.h"

/* Outlines the page in a decoder, in one allocation; NULL if it is small or allows no seek. */
extern ParquetOutline *parquet_outline_page(const ParquetDecoder *decoder,
											const ParquetColumn *column);

#endif /* FUSE_PARQUET_OUTLINE_H */
