/* Files and folders of files, on a disk or in an object store. */
#ifndef HR_FILES_H
#define HR_FILES_H

#include <headrace.h>

extern const hr_source_ops hr_files_source;
extern const hr_sink_ops hr_files_sink;
extern const hr_sink_ops hr_mirror_sink;

#endif
