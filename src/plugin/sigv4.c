#include "plugin/sigv4.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <time.h>

#include "base/text.h"
#include "plugin/location.h"

#define HEX_SIZE (2 * SHA256_DIGEST_LENGTH + 1)

static const char *as_hex(char out[HEX_SIZE], const uint8_t digest[SHA256_DIGEST_LENGTH])
{
    hr_hex_encode(out, digest, SHA256_DIGEST_LENGTH);
    out[HEX_SIZE - 1] = 0;
    return out;
}

static const char *hash(char out[HEX_SIZE], hr_bytes bytes)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    return as_hex(out, SHA256(bytes.data, bytes.size, digest));
}

static int by_name(const void *a, const void *b)
{
    const char *left = *(char *const *)a, *right = *(char *const *)b;
    size_t left_size = strcspn(left, "="), right_size = strcspn(right, "=");
    int order = memcmp(left, right, HR_MIN(left_size, right_size));
    return order                     ? order
           : left_size == right_size ? strcmp(left, right)
           : left_size < right_size  ? -1
                                     : 1;
}

/* Escapes all but unreserved characters and those in `kept`. */
static void put_escaped(hr_buf *out, const char *text, size_t size, const char *kept)
{
    for (size_t i = 0; i < size; i++) {
        char one[] = {text[i], 0};
        if (strchr(kept, text[i]))
            hr_buf_text(out, one);
        else
            hr_percent_encode(out, one);
    }
}

char *hr_aws_signable_url(const char *host, const char *path)
{
    hr_buf url = {0};
    size_t size = strcspn(path, "?");
    size += path[size] == '?';
    hr_buf_printf(&url, "%s%.*s", host, (int)size, path);
    put_escaped(&url, path + size, strlen(path + size), "%&=");
    hr_buf_string(&url);
    if (url.failed)
        hr_buf_free(&url);
    return (char *)url.data;
}

static void put_sorted_query(hr_buf *out, const char *query)
{
    hr_buf copy = {0};
    hr_buf_text(&copy, query);
    hr_buf_string(&copy);
    char **pairs = NULL, *rest = copy.failed ? NULL : (char *)copy.data;
    size_t count = 0;
    out->failed |= copy.failed;
    for (char *pair, **slot; *query && (pair = strsep(&rest, "&"));)
        if ((slot = HR_PUSH(pairs, count)))
            *slot = pair;
        else
            out->failed = true;
    if (count)
        qsort((void *)pairs, count, sizeof *pairs, by_name);
    for (size_t i = 0; i < count; i++)
        hr_buf_printf(out, "%s%s%s", i ? "&" : "", pairs[i], strchr(pairs[i], '=') ? "" : "=");
    free((void *)pairs);
    hr_buf_free(&copy);
}

static const char *sign(char out[HEX_SIZE], const char *secret, const char *const *steps,
                        size_t count, bool *failed)
{
    uint8_t key[SHA256_DIGEST_LENGTH] = {0}, next[sizeof key];
    char *first = hr_format("AWS4%s", secret);
    *failed |= !first;
    for (size_t i = 0; first && i < count; i++) {
        *failed |=
            !HMAC(EVP_sha256(), i ? (void *)key : first, (int)(i ? sizeof key : strlen(first)),
                  (const uint8_t *)steps[i], strlen(steps[i]), next, NULL);
        memcpy(key, next, sizeof key);
    }
    free(first);
    return as_hex(out, key);
}

void hr_aws_sign(hr_buf *headers, const hr_aws_signer *signer, const char *method, const char *url,
                 hr_bytes payload)
{
    const char *region = signer->region, *service = signer->service;
    const char *token = signer->token && *signer->token ? signer->token : NULL;
    const char *names = token ? "host;x-amz-content-sha256;x-amz-date;x-amz-security-token"
                              : "host;x-amz-content-sha256;x-amz-date";
    const char *host = url + strcspn(url, ":") + strlen("://"), *path = host + strcspn(host, "/"),
               *query = path + strcspn(path, "?");
    const char *usual_port = hr_starts_with(url, "https") ? ":443/" : ":80/";
    const char *port = strstr(host, usual_port);
    int host_size = (int)((port && port < path ? port : path) - host);
    char day[16], instant[32], body[HEX_SIZE], hex[HEX_SIZE];
    struct tm now;
    gmtime_r(&(time_t){time(NULL)}, &now);
    strftime(day, sizeof day, "%Y%m%d", &now);
    strftime(instant, sizeof instant, "%Y%m%dT%H%M%SZ", &now);
    hash(body, payload);

    hr_buf canonical = {0}, statement = {0};
    hr_buf_printf(&canonical, "%s\n", method);
    /* Every service but S3 escapes the path a second time. */
    put_escaped(&canonical, path, (size_t)(query - path), strcmp(service, "s3") == 0 ? "/%" : "/");
    hr_buf_byte(&canonical, '\n');
    put_sorted_query(&canonical, query + (*query == '?'));
    hr_buf_printf(&canonical, "\nhost:%.*s\nx-amz-content-sha256:%s\nx-amz-date:%s\n", host_size,
                  host, body, instant);
    if (token)
        hr_buf_printf(&canonical, "x-amz-security-token:%s\n", token);
    hr_buf_printf(&canonical, "\n%s\n%s", names, body);
    hr_buf_printf(&statement, "AWS4-HMAC-SHA256\n%s\n%s/%s/%s/aws4_request\n%s", instant, day,
                  region, service, hash(hex, hr_buf_bytes(&canonical)));
    const char *steps[] = {day, region, service, "aws4_request", hr_buf_string(&statement)};
    sign(hex, signer->secret, steps, HR_COUNT(steps), &headers->failed);
    headers->failed |= canonical.failed || statement.failed;
    hr_buf_free(&canonical);
    hr_buf_free(&statement);

    hr_buf_printf(headers, "X-Amz-Date: %s%cX-Amz-Content-SHA256: %s%c", instant, 0, body, 0);
    if (token)
        hr_buf_printf(headers, "X-Amz-Security-Token: %s%c", token, 0);
    hr_buf_printf(headers,
                  "Authorization: AWS4-HMAC-SHA256 Credential=%s/%s/%s/%s/aws4_request, "
                  "SignedHeaders=%s, Signature=%s%c",
                  signer->key, day, region, service, names, hex, 0);
}
