/* AWS Signature Version 4. libcurl's own, before 8.14, signs a path with escapes wrongly, and every
 * index pattern has one. */
#ifndef HR_SIGV4_H
#define HR_SIGV4_H

#include "base/base.h"

typedef struct hr_aws_signer {
    const char *region, *service;
    const char *key, *secret;
    const char *token; /* of a session; NULL or "" for none */
} hr_aws_signer;

/* Appends the headers that sign a request to `url`, each ended by a NUL. */
void hr_aws_sign(hr_buf *headers, const hr_aws_signer *signer, const char *method, const char *url,
                 hr_bytes payload);

/* The URL to sign and send, with its query escaped as the signature has it, so that whoever checks
 * it need not agree with us on escaping. NULL when memory is out. */
char *hr_aws_signable_url(const char *host, const char *path);

#endif
