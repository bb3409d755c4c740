/* The least that a read of OpenSearch can take: a slice for each shard, its pages drained and
 * nothing decoded. */
#include <curl/curl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SLICES 2
#define LARGEST_REPLY (256 << 20)

typedef struct connection {
    CURL *curl;
    char *reply;
    size_t size;
    int slice;
    long long rows;
} connection;

static const char *server;
static struct curl_slist *headers;
static char pit[4096];
static long long page_rows;

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static size_t receive(char *data, size_t unit, size_t size, void *user)
{
    (void)unit;
    connection *self = user;
    if (self->size + size >= LARGEST_REPLY)
        return 0;
    memcpy(self->reply + self->size, data, size);
    self->size += size;
    return size;
}

static void call(connection *self, const char *method, const char *path, const char *body)
{
    char url[1024];
    snprintf(url, sizeof url, "%s%s", server, path);
    self->size = 0;
    curl_easy_setopt(self->curl, CURLOPT_URL, url);
    curl_easy_setopt(self->curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(self->curl, CURLOPT_POSTFIELDS, body);
    CURLcode code = curl_easy_perform(self->curl);
    if (code != CURLE_OK) {
        fprintf(stderr, "%s: %s\n", url, curl_easy_strerror(code));
        exit(1);
    }
    self->reply[self->size] = 0;
}

static void prepare(connection *self, int slice)
{
    *self = (connection){.curl = curl_easy_init(), .reply = malloc(LARGEST_REPLY), .slice = slice};
    if (!self->curl || !self->reply)
        exit(1);
    curl_easy_setopt(self->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(self->curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(self->curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(self->curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(self->curl, CURLOPT_WRITEDATA, self);
}

/* The index has had no deletions, so the last document's number gives the count. */
static void *drain(void *argument)
{
    connection *self = argument;
    char body[8192], after[128] = "";
    for (;;) {
        snprintf(
            body, sizeof body,
            "{\"size\":%lld,\"track_total_hits\":false,\"sort\":[\"_doc\"],"
            "\"pit\":{\"id\":\"%s\",\"keep_alive\":\"1m\"},\"slice\":{\"id\":%d,\"max\":%d}%s}",
            page_rows, pit, self->slice, SLICES, after);
        call(self, "POST", "/_search", body);
        const char *sort = memrchr(self->reply, '[', self->size);
        if (!sort || sort[1] == ']')
            return NULL;
        self->rows = strtoll(sort + 1, NULL, 10) + 1;
        snprintf(after, sizeof after, ",\"search_after\":%.*s]", (int)strcspn(sort, "]"), sort);
    }
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fprintf(stderr, "usage: %s URL INDEX PAGE_ROWS EXPECTED_ROWS\n", argv[0]);
        return 2;
    }
    server = argv[1];
    page_rows = strtoll(argv[3], NULL, 10);
    curl_global_init(CURL_GLOBAL_DEFAULT);
    headers = curl_slist_append(NULL, "Content-Type: application/json");
    double start = seconds(CLOCK_MONOTONIC);
    double cpu_start = seconds(CLOCK_PROCESS_CPUTIME_ID);

    static connection connections[SLICES];
    for (int i = 0; i < SLICES; i++)
        prepare(&connections[i], i);
    char text[8192];
    snprintf(text, sizeof text, "/%s/_search/point_in_time?keep_alive=1m", argv[2]);
    call(connections, "POST", text, "");
    if (sscanf(connections->reply, "{\"pit_id\":\"%4095[^\"]", pit) != 1)
        return 1;

    pthread_t threads[SLICES];
    for (int i = 0; i < SLICES; i++)
        if (pthread_create(&threads[i], NULL, drain, &connections[i]) != 0)
            return 1;
    long long rows = 0;
    for (int i = 0; i < SLICES; i++) {
        pthread_join(threads[i], NULL);
        rows += connections[i].rows;
    }
    snprintf(text, sizeof text, "{\"pit_id\":[\"%s\"]}", pit);
    call(connections, "DELETE", "/_search/point_in_time", text);
    printf("{\"seconds\": %f, \"cpu_seconds\": %f}\n", seconds(CLOCK_MONOTONIC) - start,
           seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start);

    bool failed = rows != strtoll(argv[4], NULL, 10);
    if (failed)
        fprintf(stderr, "the count is wrong: %lld rows\n", rows);
    return failed;
}
