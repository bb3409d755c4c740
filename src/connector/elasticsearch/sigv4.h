/* AWS Signature Version 4. libcurl's own, before 8.14, signs a path with escapes wrongly, and every
 * index pattern has one. */
#ifndef HR_SEARCH_SIGV4_H
#define HR_SEARCH_SIGV4_H

#include "connector/elasticsearch/client.h"

/* Appends the headers that sign a request to `url`, each ended by a NUL. */
void hr_search_sign(hr_buf *headers, const hr_options *options, const char *url,
                    const hr_search_request *request);

/* The URL to sign and send, with its query escaped as the signature has it, so that whoever checks
 * it need not agree with us on escaping. NULL when memory is out. */
char *hr_search_signable_url(const char *host, const char *path);

#endif
