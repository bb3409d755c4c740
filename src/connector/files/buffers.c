#include "connector/files/buffers.h"

hr_buffer *hr_buffer_take(hr_buffers *buffers)
{
    pthread_mutex_lock(&buffers->lock);
    hr_buffer *buffer = buffers->idle;
    if (buffer)
        buffers->idle = buffer->next;
    pthread_mutex_unlock(&buffers->lock);
    if (!buffer && !(buffer = calloc(1, sizeof *buffer)))
        return NULL;
    buffer->home = buffers;
    buffer->bytes.size = 0;
    return buffer;
}

void hr_buffer_release(void *buffer)
{
    hr_buffer *idle = buffer;
    if (!idle)
        return;
    hr_buffers *home = idle->home;
    pthread_mutex_lock(&home->lock);
    idle->next = home->idle;
    home->idle = idle;
    pthread_mutex_unlock(&home->lock);
}

void hr_buffers_free(hr_buffers *buffers)
{
    for (hr_buffer *buffer; (buffer = buffers->idle); free(buffer)) {
        buffers->idle = buffer->next;
        hr_buf_free(&buffer->bytes);
    }
    pthread_mutex_destroy(&buffers->lock);
}
