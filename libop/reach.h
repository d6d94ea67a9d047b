/* Where an open file lies, and who else can get at it. */
#pragma once

#include "libop/privilege/errand.h"

/* Returns the id of the mount through which @path below @directory is reached, or 0 if unknown. */
uint64_t op_mount_of(int directory, const char *path);

/*
 * Whether everyone who can enter the open @directory can also read the open file @fd where it lies.
 * Only then may something made from the file be left readable in @directory.
 */
bool op_is_as_reachable(int fd, int directory);

op_errand op_reach_errand;
