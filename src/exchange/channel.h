/*
 * channel.h
 *		What COPY FROM and COPY TO share: the client's protocol, and names and rights for the rest.
 */
#ifndef FUSE_EXCHANGE_CHANNEL_H
#define FUSE_EXCHANGE_CHANNEL_H

#include "lib/stringinfo.h"

/* Sends CopyInResponse or CopyOutResponse, which declares the data and every column binary. */
extern void fuse_channel_announce(bool is_from, int ncolumns);

/* Reads one message of the COPY subprotocol, and returns its type.  CopyFail is an error. */
extern int fuse_channel_receive(StringInfo body);

/* Waits for the next message, and returns its type, or EOF, without reading it. */
extern int fuse_channel_peek(void);

/* Whether a file's name starts with a URI's scheme. */
extern bool fuse_channel_is_uri(const char *name);

/* The predefined role that core's COPY asks for, for a server's file or for a program. */
extern Oid fuse_channel_role(bool is_from, bool is_program);

/* Raises an error unless the user has that. */
extern void fuse_channel_check(bool is_from, bool is_program);

/* Raises the error for a file that was written to while COPY read it. */
extern void fuse_channel_report_change(const char *name);

#endif /* FUSE_EXCHANGE_CHANNEL_H */
