/* The least that a read through libmongoc can take: a cursor drained, with nothing decoded. */
#include <malloc.h>
#include <mongoc/mongoc.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    if (argc != 6) {
        fprintf(stderr, "usage: %s URI DATABASE COLLECTION BATCH_ROWS EXPECTED_ROWS\n", argv[0]);
        return 2;
    }
    /* Or glibc returns each reply's memory to the kernel, and page faults double the time. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    mongoc_init();
    double start = seconds(CLOCK_MONOTONIC);
    double cpu_start = seconds(CLOCK_PROCESS_CPUTIME_ID);

    mongoc_client_t *client = mongoc_client_new(argv[1]);
    if (!client)
        return 2; /* libmongoc has logged why */
    mongoc_collection_t *collection = mongoc_client_get_collection(client, argv[2], argv[3]);
    bson_t filter = BSON_INITIALIZER;
    bson_t *options = BCON_NEW("batchSize", BCON_INT64(strtoll(argv[4], NULL, 10)));
    mongoc_cursor_t *cursor = mongoc_collection_find_with_opts(collection, &filter, options, NULL);

    long long rows = 0;
    for (const bson_t *document; mongoc_cursor_next(cursor, &document);)
        rows++;
    printf("{\"seconds\": %f, \"cpu_seconds\": %f}\n", seconds(CLOCK_MONOTONIC) - start,
           seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start);

    bson_error_t error = {.message = "the count is wrong"};
    bool failed = mongoc_cursor_error(cursor, &error) || rows != strtoll(argv[5], NULL, 10);
    if (failed)
        fprintf(stderr, "after %lld rows: %s\n", rows, error.message);

    mongoc_cursor_destroy(cursor);
    bson_destroy(options);
    mongoc_collection_destroy(collection);
    mongoc_client_destroy(client);
    mongoc_cleanup();
    return failed;
}
