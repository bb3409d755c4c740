/* A chain's folders, and the account that it leaves with its output. */
#ifndef HR_PLACES_H
#define HR_PLACES_H

#include "base/base.h"

/* For a location of the files connector. What is not on a local disk is judged by its name. */
bool hr_names_folder(const char *location);
/* These give a new string, or NULL when memory is out. */
char *hr_location_below(const char *folder, const char *name);
char *hr_account_location(const char *output, bool is_folder);

/* `access` has a files sink's endpoint and keys, or is NULL. */

/* Replaces the file in one step. */
hr_status hr_account_write(const char *location, const hr_options *access, hr_bytes text,
                           hr_error *err);
/* Removes the account of a run that wrote nothing else. With `needs_empty`, fails if more is there.
 */
hr_status hr_account_make_way(const char *folder, const hr_options *access, bool needs_empty,
                              hr_error *err);

#endif
