/* The least that a write can take: ready-made bulk bodies with ids on two connections, and one
 * refresh. */
#include <curl/curl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define CONNECTIONS 2
#define BODY_BYTES 5000000
#define URL_SIZE 512

typedef struct sender {
    const char *url;
    const char *at, *end;
} sender;

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "cannot %s\n", what);
    _exit(1);
}

/* The start of the first action that is at least `size` bytes on. */
static const char *cut(const char *at, size_t size, const char *end)
{
    static const char action[] = "\n{\"index\":{\"_id\":";
    if (size >= (size_t)(end - at))
        return end;
    const char *found = memmem(at + size, (size_t)(end - at) - size, action, strlen(action));
    return found ? found + 1 : end;
}

static void post(CURL *curl, const char *url, const char *body, size_t size, const char *expected)
{
    char *reply = NULL;
    size_t reply_size = 0;
    FILE *out = open_memstream(&reply, &reply_size);
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/x-ndjson");
    headers = curl_slist_append(headers, "Expect:");
    require(curl && out && headers, "prepare a request");
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, out);
    require(curl_easy_perform(curl) == CURLE_OK, "send a request");
    require(fclose(out) == 0 && strstr(reply, expected), "have every document taken");
    curl_slist_free_all(headers);
    free(reply);
}

static void *send_all(void *argument)
{
    sender *self = argument;
    CURL *curl = curl_easy_init();
    for (const char *next; self->at < self->end; self->at = next) {
        next = cut(self->at, BODY_BYTES, self->end);
        post(curl, self->url, self->at, (size_t)(next - self->at), "\"errors\":false");
    }
    curl_easy_cleanup(curl);
    return NULL;
}

int main(int argc, char **argv)
{
    require(argc == 3, "run without INDEX_URL and NDJSON_FILE");
    FILE *file = fopen(argv[2], "rb");
    struct stat facts;
    require(file && fstat(fileno(file), &facts) == 0, "open the file");
    size_t size = (size_t)facts.st_size;
    const char *at = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fileno(file), 0);
    require(at != MAP_FAILED && fclose(file) == 0, "read the file");
    const char *end = at + size;
    char bulk[URL_SIZE], refresh[URL_SIZE];
    snprintf(bulk, sizeof bulk, "%s/_bulk?filter_path=errors", argv[1]);
    snprintf(refresh, sizeof refresh, "%s/_refresh", argv[1]);
    curl_global_init(CURL_GLOBAL_DEFAULT);

    double start = seconds(CLOCK_MONOTONIC), cpu_start = seconds(CLOCK_PROCESS_CPUTIME_ID);
    sender senders[CONNECTIONS];
    pthread_t threads[CONNECTIONS];
    for (int i = 0; i < CONNECTIONS; i++) {
        senders[i] = (sender){bulk, at, cut(at, size / CONNECTIONS, end)};
        at = senders[i].end;
        require(pthread_create(&threads[i], NULL, send_all, &senders[i]) == 0, "start a thread");
    }
    for (int i = 0; i < CONNECTIONS; i++)
        pthread_join(threads[i], NULL);
    CURL *curl = curl_easy_init();
    post(curl, refresh, "", 0, "\"failed\":0");
    curl_easy_cleanup(curl);
    printf("{\"seconds\": %f, \"cpu_seconds\": %f}\n", seconds(CLOCK_MONOTONIC) - start,
           seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start);
    return 0;
}
