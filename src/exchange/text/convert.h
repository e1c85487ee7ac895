/*
 * convert.h
 *		From the fields that core has split to the vectors of a feed.
 */
#ifndef FUSE_EXCHANGE_TEXT_CONVERT_H
#define FUSE_EXCHANGE_TEXT_CONVERT_H

#include "exchange/feed.h"

typedef struct TextConverter TextConverter;

extern TextConverter *text_converter_create(FuseFeed *feed);

/*
 * Converts a field for each of the statement's columns, into the given row of the feed's batch.  Rows count
 * from 0, and the batch's memory context is current.
 */
extern void text_convert_row(TextConverter *converter, char **fields, int row);

/* Gives the feed the vectors of those rows. */
extern void text_convert_finish(TextConverter *converter, int count);

#endif /* FUSE_EXCHANGE_TEXT_CONVERT_H */
