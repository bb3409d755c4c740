/* Elasticsearch and OpenSearch. */
#ifndef HR_ELASTICSEARCH_H
#define HR_ELASTICSEARCH_H

#include <headrace.h>

extern const hr_source_ops hr_elasticsearch_source;
extern const hr_sink_ops hr_elasticsearch_sink;

#endif
