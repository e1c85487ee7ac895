/*
 * client.h
 *		libpq/libpq.h, for messages to and from the client.
 *
 * That header would need Kerberos's and OpenSSL's for struct Port, and a server's development
 * package doesn't bring them.  Without them the struct has another layout, so never use it.
 */
#ifndef FUSE_CLIENT_H
#define FUSE_CLIENT_H

#undef ENABLE_GSS
#undef USE_OPENSSL

#include "libpq/libpq.h"

#endif /* FUSE_CLIENT_H */
