#include "plugin/http.h"

#include <pthread.h>

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

void hr_http_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
}

struct curl_slist *hr_http_headers(const hr_buf *lines)
{
    struct curl_slist *list = NULL;
    for (size_t at = 0; !lines->failed && at < lines->size;
         at += strlen((char *)lines->data + at) + 1) {
        struct curl_slist *longer = curl_slist_append(list, (char *)lines->data + at);
        if (!longer) {
            curl_slist_free_all(list);
            return NULL;
        }
        list = longer;
    }
    return list;
}
