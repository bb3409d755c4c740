/* Where a cluster is and how to log in, from a location and the official clients' options. */
#ifndef HR_SEARCH_ADDRESS_H
#define HR_SEARCH_ADDRESS_H

#include "plugin/options.h"

extern const char *const hr_search_schemes[];

/* clang-format off */
#define HR_SEARCH_ADDRESS_OPTIONS                                                                  \
    {.name = "location", .help = "es+http://host:9200/index or es+https://..."},                   \
    {.name = "index", .help = "an index, alias, pattern or data stream, if the location has none"}, \
    {.name = "hosts", .kind = HR_OPTION_NAMES,                                                     \
     .help = "URLs of nodes, tried in turn; by default http://localhost:9200"},                    \
    {.name = "cloud_id", .help = "an Elastic Cloud deployment, in place of hosts"},                \
    {.name = "username", .environment = "HEADRACE_ELASTICSEARCH_USERNAME",                         \
     .help = "the user, unless a URL names one"},                                                  \
    {.name = "password", .environment = "HEADRACE_ELASTICSEARCH_PASSWORD", .secret = true,         \
     .help = "the user's password"},                                                               \
    {.name = "api_key", .environment = "HEADRACE_ELASTICSEARCH_API_KEY", .secret = true,           \
     .help = "an API key: encoded, or as id:key"},                                                 \
    {.name = "bearer_auth", .environment = "HEADRACE_ELASTICSEARCH_TOKEN", .secret = true,         \
     .help = "a bearer token"},                                                                    \
    {.name = "aws_region", .help = "sign requests with SigV4 for this region"},                    \
    {.name = "aws_service", .choices = "es|aoss", .fallback = "es", .help = "for SigV4"},          \
    {.name = "aws_access_key_id", .environment = "AWS_ACCESS_KEY_ID", .secret = true,              \
     .help = "for SigV4"},                                                                         \
    {.name = "aws_secret_access_key", .environment = "AWS_SECRET_ACCESS_KEY", .secret = true,      \
     .help = "for SigV4"},                                                                         \
    {.name = "aws_session_token", .environment = "AWS_SESSION_TOKEN", .secret = true,              \
     .help = "for SigV4"},                                                                         \
    {.name = "ca_certs", .help = "a PEM file of the authorities to trust"},                        \
    {.name = "client_cert", .help = "a PEM file of the client's certificate"},                     \
    {.name = "client_key", .help = "a PEM file of its key, if that is apart"},                     \
    {.name = "verify_certs", .kind = HR_OPTION_FLAG, .fallback = "true",                           \
     .help = "check the server's certificate and name"},                                           \
    {.name = "headers", .kind = HR_OPTION_JSON, .secret = true,                                    \
     .help = "an object of HTTP headers to send"},                                                 \
    {.name = "request_timeout", .kind = HR_OPTION_NUMBER, .fallback = "300",                       \
     .help = "seconds to wait for one reply"}
/* clang-format on */

typedef struct hr_search_host {
    char *url;   /* with no login and no final slash */
    char *login; /* the Authorization header of a login in its URL, or NULL */
} hr_search_host;

typedef struct hr_search_address {
    hr_search_host *hosts;
    size_t n_hosts;
    char *index;    /* not escaped; NULL when none is named */
    char *place;    /* for messages: the first host and the index */
    char **headers; /* whole lines, for every request */
    size_t n_headers;
    bool authorizes; /* one of them logs in */
} hr_search_address;

/* Clear `out` also after a failure. */
hr_status hr_search_address_read(hr_search_address *out, const hr_options *options, hr_error *err);
void hr_search_address_clear(hr_search_address *address);

#endif
