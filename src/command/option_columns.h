/*
 * option_columns.h
 *		Keeping the options that name columns in step with renames and drops.
 */
#ifndef FUSE_OPTION_COLUMNS_H
#define FUSE_OPTION_COLUMNS_H

extern void fuse_option_columns_init(void);

#endif /* FUSE_OPTION_COLUMNS_H */
