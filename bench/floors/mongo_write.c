/* The least that a write can take: ready-made insert messages, sent on two connections. */
#include <arpa/inet.h>
#include <bson/bson.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define CONNECTIONS 2
#define OP_MSG 2013
#define BODY_OFFSET 21 /* after the header, the flags and the kind of the first section */
#define MOST_DOCUMENTS 100000

typedef struct sender {
    char *messages;
    size_t size;
    int socket;
    long long inserted;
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

static uint32_t size_at(const char *at)
{
    uint32_t size;
    memcpy(&size, at, sizeof size);
    return size;
}

static void add_message(FILE *out, const bson_t *command, const char *documents, size_t size)
{
    static const char name[] = "documents";
    require(size < INT32_MAX / 2, "fit the documents in a message");
    uint32_t section = (uint32_t)(sizeof section + sizeof name + size);
    uint32_t header[] = {BODY_OFFSET + command->len + 1 + section, 1, 0, OP_MSG, 0};
    fwrite(header, sizeof header, 1, out);
    fputc(0, out);
    fwrite(bson_get_data(command), command->len, 1, out);
    fputc(1, out);
    fwrite(&section, sizeof section, 1, out);
    fwrite(name, sizeof name, 1, out);
    fwrite(documents, size, 1, out);
}

/* Each sender gets a run of the documents in the file. */
static void make_messages(sender *senders, const bson_t *command, const char *path, size_t full)
{
    FILE *file = fopen(path, "rb");
    require(file && fseek(file, 0, SEEK_END) == 0, "open the documents");
    long length = ftell(file);
    require(length > 0, "find any document");
    size_t size = (size_t)length;
    char *documents = bson_malloc(size);
    require(fseek(file, 0, SEEK_SET) == 0 && fread(documents, 1, size, file) == size,
            "read the documents");
    fclose(file);
    size_t start = 0;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        FILE *out = open_memstream(&senders[i].messages, &senders[i].size);
        require(out, "hold the messages");
        for (size_t share = size * (i + 1) / CONNECTIONS, end = start; start < share; start = end) {
            for (int n = 0; n < MOST_DOCUMENTS && end < share && end - start < full; n++)
                end += size_at(documents + end);
            add_message(out, command, documents + start, end - start);
        }
        fclose(out);
    }
    bson_free(documents);
}

static void *send_messages(void *argument)
{
    sender *self = argument;
    for (const char *at = self->messages; at < self->messages + self->size; at += size_at(at)) {
        char bytes[4096];
        require(send(self->socket, at, size_at(at), 0) == size_at(at), "send");
        require(recv(self->socket, bytes, 4, MSG_WAITALL) == 4 && size_at(bytes) <= sizeof bytes &&
                    recv(self->socket, bytes + 4, size_at(bytes) - 4, MSG_WAITALL) > BODY_OFFSET,
                "receive");
        bson_t reply;
        bson_iter_t count;
        if (bson_init_static(&reply, (uint8_t *)bytes + BODY_OFFSET,
                             size_at(bytes + BODY_OFFSET)) &&
            !bson_has_field(&reply, "writeConcernError") &&
            bson_iter_init_find(&count, &reply, "n"))
            self->inserted += bson_iter_as_int64(&count);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 7) {
        fprintf(stderr, "usage: %s PORT DATABASE COLLECTION BSON_FILE MESSAGE_BYTES ROWS\n",
                argv[0]);
        return 2;
    }
    sender senders[CONNECTIONS] = {0};
    bson_t *command =
        BCON_NEW("insert", BCON_UTF8(argv[3]), "ordered", BCON_BOOL(false), "writeConcern", "{",
                 "w", "majority", "}", "$db", BCON_UTF8(argv[2]));
    make_messages(senders, command, argv[4], strtoull(argv[5], NULL, 10));
    bson_destroy(command);
    struct sockaddr_in server = {.sin_family = AF_INET,
                                 .sin_port = htons((uint16_t)strtol(argv[1], NULL, 10)),
                                 .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    double start = seconds(CLOCK_MONOTONIC), cpu_start = seconds(CLOCK_PROCESS_CPUTIME_ID);
    pthread_t threads[CONNECTIONS];
    for (size_t i = 0; i < CONNECTIONS; i++) {
        int fd = senders[i].socket = socket(AF_INET, SOCK_STREAM, 0);
        require(fd >= 0 && connect(fd, (struct sockaddr *)&server, sizeof server) == 0, "connect");
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        require(pthread_create(&threads[i], NULL, send_messages, &senders[i]) == 0,
                "start a thread");
    }
    long long inserted = 0;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        pthread_join(threads[i], NULL);
        inserted += senders[i].inserted;
    }
    printf("{\"seconds\": %f, \"cpu_seconds\": %f}\n", seconds(CLOCK_MONOTONIC) - start,
           seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start);
    require(inserted == strtoll(argv[6], NULL, 10), "insert every row");
    return 0;
}
