/*
 * settings.h
 *		The settings that stand in for a table's retention options.
 */
#ifndef FUSE_CATALOG_SETTINGS_H
#define FUSE_CATALOG_SETTINGS_H

typedef struct FuseRetention
{
	int hours;
	int snapshots_to_keep; /* 0 to go by time */
	bool auto_vacuum;
} FuseRetention;

extern void fuse_settings_init(void);

/* What the settings say for a table of this owner.  A role's own count only for its own tables. */
extern FuseRetention fuse_default_retention(Oid owner);
extern bool fuse_default_auto_vacuum(Oid owner);

extern int fuse_max_retention_hours(void);

/* Rounds up, so that no period is shorter than it was set. */
extern int fuse_days_to_hours(double days);

#endif /* FUSE_CATALOG_SETTINGS_H */
