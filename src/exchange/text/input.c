/*
 * input.c
 *		Reads the file, the program or the client that core has opened for a COPY FROM.
 *
 * Any process can read a regular file at any offset.  Only the leader can read a stream, and only once, so
 * in a parallel COPY it keeps the latest bytes in a ring in shared memory.
 */
#include "postgres.h"

#include <unistd.h>

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "pgstat.h"

#include "exchange/channel.h"
#include "exchange/text/input.h"

/* The files of /proc claim to be regular and empty, and need not allow seeks. */
void
text_input_init(TextInput *input, CopyFromState copy)
{
	*input = (TextInput){.fd = -1, .pipe = copy->copy_file, .message = copy->fe_msgbuf};
	if (copy->filename != NULL && !copy->is_program &&
		fstat(fileno(copy->copy_file), &input->file) == 0 && S_ISREG(input->file.st_mode) &&
		input->file.st_size > 0)
		input->fd = fileno(copy->copy_file);
}

static void
report_read_failure(void)
{
	ereport(ERROR, (errcode_for_file_access(), errmsg("could not read from COPY file: %m")));
}

static int
read_file(const TextInput *input, uint64 offset, char *dest, int len)
{
	ssize_t count;

	do
	{
		CHECK_FOR_INTERRUPTS();
		pgstat_report_wait_start(WAIT_EVENT_COPY_FILE_READ);
		count = pread(input->fd, dest, len, (off_t) offset);
		pgstat_report_wait_end();
	} while (count < 0 && errno == EINTR);
	if (count < 0)
		report_read_failure();
	return (int) count;
}

static int
read_pipe(TextInput *input, char *dest, int len)
{
	int count = (int) fread(dest, 1, Min(len, RAW_BUF_SIZE), input->pipe);

	if (ferror(input->pipe))
		report_read_failure();
	input->has_ended = count == 0;
	return count;
}

/* The message that ends the data is left for core.  The protocol says to ignore Flush and Sync. */
static int
read_client(TextInput *input, char *dest, int len)
{
	StringInfo message = input->message;

	while (message->cursor >= message->len)
	{
		int type = fuse_channel_peek();

		input->is_withdrawn = type == 'f';
		input->has_ended = type == 'c' || type == 'f';
		if (input->has_ended)
			return 0;
		if (fuse_channel_receive(message) != 'd')
			message->cursor = message->len;
	}
	len = Min(len, message->len - message->cursor);
	pq_copymsgbytes(message, dest, len);
	return len;
}

void
text_input_keep(TextInput *input, uint64 offset, const char *data, int len)
{
	Size start = offset % TEXT_RING_BYTES;
	Size first = Min(len, TEXT_RING_BYTES - start);

	Assert(len <= TEXT_RING_BYTES);
	memcpy(input->ring + start, data, first);
	memcpy(input->ring, data + first, len - first);
}

int
text_input_read(TextInput *input, uint64 offset, char *dest, int len)
{
	Assert(len > 0);
	if (input->fd >= 0)
		return read_file(input, offset, dest, len);
	if (offset < input->received)
	{
		Size start = offset % TEXT_RING_BYTES;

		len = (int) Min(Min(len, TEXT_RING_BYTES - start), input->received - offset);
		memcpy(dest, input->ring + start, len);
		return len;
	}

	CHECK_FOR_INTERRUPTS();
	if (input->has_ended)
		return 0;
	len = input->pipe != NULL ? read_pipe(input, dest, len) : read_client(input, dest, len);
	if (input->ring != NULL)
		text_input_keep(input, offset, dest, len);
	input->received += len;
	return len;
}

void
text_input_check(const TextInput *input)
{
	if (input->is_withdrawn)
		(void) fuse_channel_receive(input->message);
}

/* At an end marker, core skips the rest of a client's data, which it would not do for a callback's. */
void
text_input_hand_back(TextInput *input, CopyFromState copy, const char *unread, int len)
{
	const StringInfoData *message = input->message;

	if (message == NULL)
		return;
	copy->copy_src = COPY_FRONTEND;
	copy->fe_msgbuf = makeStringInfo();
	pq_sendbytes(copy->fe_msgbuf, unread, len);
	pq_sendbytes(copy->fe_msgbuf, message->data + message->cursor, message->len - message->cursor);
}
