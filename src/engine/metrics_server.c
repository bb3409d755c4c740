/* libmicrohttpd brings a TLS library with it, so only a job that serves metrics loads it. */
#include "engine/metrics_server.h"

#include <dlfcn.h>
#include <microhttpd.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define LIBRARY "libmicrohttpd.so.12"
#define FUNCTIONS(each)                                                                            \
    each(start_daemon) each(stop_daemon) each(create_response_from_buffer)                         \
        each(add_response_header) each(queue_response) each(destroy_response)

enum { MOST_CONNECTIONS = 64, IDLE_SECONDS = 30 };

struct hr_metrics_server {
#define DECLARE(name) __typeof__(&MHD_##name) name; /* NOLINT(bugprone-macro-parentheses) */
    FUNCTIONS(DECLARE)
    struct MHD_Daemon *daemon;
    hr_page_fn *write_page;
    void *user;
};

static hr_status load(hr_metrics_server *self, hr_error *err)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    bool found = library != NULL;
#define FIND(name) found = found && (*(void **)&self->name = dlsym(library, "MHD_" #name));
    FUNCTIONS(FIND)
    if (!found)
        hr_fail(err, HR_USAGE, "metrics_port needs libmicrohttpd (on Debian: libmicrohttpd12): %s",
                dlerror());
    if (library)
        dlclose(library);
    return found ? HR_OK : HR_USAGE;
}

static enum MHD_Result answer(void *state, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, /* NOLINT(readability-non-const-parameter) */
                              void **request)
{
    (void)version, (void)body, (void)body_size, (void)request;
    hr_metrics_server *self = state;
    bool reads = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    bool known = strcmp(path, "/metrics") == 0 || strcmp(path, "/") == 0;
    hr_buf page = {0};
    if (reads && known)
        self->write_page(self->user, &page);
    else
        hr_buf_text(&page, "GET /metrics\n");
    struct MHD_Response *response =
        page.failed
            ? NULL
            : self->create_response_from_buffer(page.size, page.data, MHD_RESPMEM_MUST_COPY);
    hr_buf_free(&page);
    if (!response)
        return MHD_NO;
    self->add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    unsigned status = !known  ? MHD_HTTP_NOT_FOUND
                      : reads ? MHD_HTTP_OK
                              : MHD_HTTP_METHOD_NOT_ALLOWED;
    enum MHD_Result result = self->queue_response(connection, status, response);
    self->destroy_response(response);
    return result;
}

/* The socket is our own, so that a failure has a cause. */
static hr_status listen_at(int *out, const char *host, int64_t port, hr_error *err)
{
    char service[32];
    snprintf(service, sizeof service, "%lld", (long long)port);
    struct addrinfo *found, wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(host, service, &wanted, &found);
    if (failure)
        return hr_fail(err, HR_USAGE, "metrics_host %s: %s", host, gai_strerror(failure));
    hr_status rc = HR_OK;
    *out = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*out < 0 || setsockopt(*out, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(*out, found->ai_addr, found->ai_addrlen) != 0 || listen(*out, MOST_CONNECTIONS) != 0) {
        hr_fail_errno(err, "cannot serve metrics on port %s of %s", service, host);
        rc = hr_fail(err, HR_IO, "%s; choose another metrics_port or metrics_host", err->message);
        if (*out >= 0)
            close(*out);
    }
    freeaddrinfo(found);
    return rc;
}

static hr_status serve(hr_metrics_server *self, const char *host, int64_t port, hr_error *err)
{
    int listener = -1;
    if (port < 1 || port > UINT16_MAX)
        return hr_fail(err, HR_USAGE, "metrics_port must be from 1 to 65535");
    HR_TRY(load(self, err));
    HR_TRY(listen_at(&listener, host, port, err));
    /* The program's signals stay with its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    self->daemon = self->start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, self,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return self->daemon ? HR_OK : hr_fail_errno(err, "cannot serve metrics");
}

hr_status hr_metrics_server_start(hr_metrics_server **out, const char *host, int64_t port,
                                  hr_page_fn *write_page, void *user, hr_error *err)
{
    hr_metrics_server *self = malloc(sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self = (hr_metrics_server){.write_page = write_page, .user = user};
    hr_status rc = serve(self, host, port, err);
    if (rc == HR_OK)
        *out = self;
    else
        free(self);
    return rc;
}

void hr_metrics_server_stop(hr_metrics_server *server)
{
    if (server)
        server->stop_daemon(server->daemon);
    free(server);
}
