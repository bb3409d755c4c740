/* Serves one page over HTTP, from a thread of its own. */
#ifndef HR_METRICS_SERVER_H
#define HR_METRICS_SERVER_H

#include "base/base.h"

typedef struct hr_metrics_server hr_metrics_server;
typedef void hr_page_fn(void *user, hr_buf *page);

hr_status hr_metrics_server_start(hr_metrics_server **out, const char *host, int64_t port,
                                  hr_page_fn *write_page, void *user, hr_error *err);
/* Accepts NULL. */
void hr_metrics_server_stop(hr_metrics_server *server);

#endif
