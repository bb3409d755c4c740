/* SHA-256 of many texts in a row, on one thread. */
#ifndef HR_SHA256_H
#define HR_SHA256_H

#include <openssl/evp.h>

#include "base/base.h"

#define HR_SHA256_SIZE 32

/* *context starts as NULL, and is freed with EVP_MD_CTX_free. */
static inline hr_status hr_sha256(EVP_MD_CTX **context, hr_bytes text, uint8_t out[HR_SHA256_SIZE],
                                  hr_error *err)
{
    /* Naming the algorithm again would have OpenSSL look it up again, under a lock. */
    const EVP_MD *algorithm = *context ? NULL : EVP_sha256();
    bool done = (*context || (*context = EVP_MD_CTX_new())) &&
                EVP_DigestInit_ex(*context, algorithm, NULL) &&
                EVP_DigestUpdate(*context, text.data, text.size) &&
                EVP_DigestFinal_ex(*context, out, NULL);
    return done ? HR_OK : hr_fail(err, HR_IO, "OpenSSL gives no SHA-256; check its configuration");
}

#endif
