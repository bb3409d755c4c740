#ifndef HR_WRITER_H
#define HR_WRITER_H
typedef struct hr_writer hr_writer;
#endif
