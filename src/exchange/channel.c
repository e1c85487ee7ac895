/*
 * channel.c
 *		COPY FROM and COPY TO speak the same protocol to the client, and need the same roles as
 *		core's COPY for files and programs.  This file has what the two share.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"

#include "client.h"
#include "exchange/channel.h"

/* Binary, so that psql passes the bytes on untouched. */
void
fuse_channel_announce(bool is_from, int ncolumns)
{
	StringInfoData message;

	pq_beginmessage(&message, is_from ? 'G' : 'H');
	pq_sendbyte(&message, 1);
	pq_sendint16(&message, ncolumns);
	for (int i = 0; i < ncolumns; i++)
		pq_sendint16(&message, 1);
	pq_endmessage(&message);
}

int
fuse_channel_receive(StringInfo body)
{
	int type;

	/* To stop in the middle of a message would lose our place in the protocol. */
	HOLD_CANCEL_INTERRUPTS();
	pq_startmsgread();
	type = pq_getbyte();
	if (type != EOF && (type == '\0' || strchr("dcfHS", type) == NULL))
		ereport(ERROR, (errcode(ERRCODE_PROTOCOL_VIOLATION),
						errmsg("unexpected message type 0x%02X during COPY from stdin", type)));
	if (type == EOF ||
		pq_getmessage(body, type == 'd' ? PQ_LARGE_MESSAGE_LIMIT : PQ_SMALL_MESSAGE_LIMIT) != 0)
		ereport(ERROR, (errcode(ERRCODE_CONNECTION_FAILURE),
						errmsg("unexpected EOF on client connection with an open transaction")));
	RESUME_CANCEL_INTERRUPTS();
	if (type == 'f')
		ereport(ERROR, (errcode(ERRCODE_QUERY_CANCELED),
						errmsg("COPY from stdin failed: %s", pq_getmsgstring(body))));
	return type;
}

int
fuse_channel_peek(void)
{
	int type;

	HOLD_CANCEL_INTERRUPTS();
	pq_startmsgread();
	type = pq_peekbyte();
	pq_endmsgread();
	RESUME_CANCEL_INTERRUPTS();
	return type;
}

bool
fuse_channel_is_uri(const char *name)
{
	size_t scheme = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789");

	return scheme > 0 && strncmp(name + scheme, "://", 3) == 0;
}

Oid
fuse_channel_role(bool is_from, bool is_program)
{
	if (is_program)
		return ROLE_PG_EXECUTE_SERVER_PROGRAM;
	return is_from ? ROLE_PG_READ_SERVER_FILES : ROLE_PG_WRITE_SERVER_FILES;
}

void
fuse_channel_check(bool is_from, bool is_program)
{
	Oid role = fuse_channel_role(is_from, is_program);

	if (!has_privs_of_role(GetUserId(), role))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to COPY %s %s", is_from ? "from" : "to",
						is_program ? "an external program" : "a file"),
				 errdetail("Only roles with privileges of the \"%s\" role may do so.",
						   GetUserNameFromId(role, false)),
				 errhint("Anyone can COPY from STDIN or to STDOUT, and use psql's \\copy.")));
}

void
fuse_channel_report_change(const char *name)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("file \"%s\" changed while it was read", name),
					errhint("Try again once its writer has finished.")));
}
