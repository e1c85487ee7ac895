/*
 * input.h
 *		The bytes of a COPY FROM in CSV or text format, by their offsets.
 */
#ifndef FUSE_EXCHANGE_TEXT_INPUT_H
#define FUSE_EXCHANGE_TEXT_INPUT_H

#include <sys/stat.h>

#include "commands/copyfrom_internal.h"

#define TEXT_RING_BYTES (16 * 1024 * 1024)

/* A regular file, or else a stream: the client, a program or a pipe. */
typedef struct TextInput
{
	int fd; /* -1 for a stream */
	struct stat file;

	/* Of a stream. */
	FILE *pipe;
	StringInfo message; /* the client's latest */
	uint64 received;
	bool has_ended;
	bool is_withdrawn; /* the client's data ends in CopyFail */
	char *ring;		   /* NULL, or shared memory with the latest bytes */
} TextInput;

/* Takes over what BeginCopyFrom() has opened. */
extern void text_input_init(TextInput *input, CopyFromState copy);

/*
 * Reads up to "len" bytes, and returns how many; 0 at the end.  A stream is read in order, except for the
 * bytes that are in its ring.
 */
extern int text_input_read(TextInput *input, uint64 offset, char *dest, int len);

/* Puts bytes of a stream into its ring. */
extern void text_input_keep(TextInput *input, uint64 offset, const char *data, int len);

/* Raises the error for a client that has given up. */
extern void text_input_check(const TextInput *input);

/* If the input is the client, has core read the rest by itself, starting with these bytes. */
extern void text_input_hand_back(TextInput *input, CopyFromState copy, const char *unread, int len);

#endif /* FUSE_EXCHANGE_TEXT_INPUT_H */
