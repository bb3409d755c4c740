/* Markers as Arrow field metadata. */
#ifndef HR_MARKER_H
#define HR_MARKER_H

#include "column/type.h"

/* The length of an ArrowSchema's metadata, which may be NULL. */
size_t hr_metadata_size(const char *metadata);
/* Sets the marker from the metadata; one that does not suit the Arrow type is ignored. */
void hr_marker_read(hr_type *type);
/* Replaces the metadata with that of the marker. */
void hr_marker_write(hr_type *type);

#endif
