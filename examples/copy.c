/* cc copy.c -o copy $(pkg-config --cflags --libs headrace) && ./copy orders.jsonl orders.parquet */
#include <headrace.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s SOURCE TARGET\n", argv[0]);
        return 2;
    }
    hr_error err;
    hr_job *job = NULL;
    bool done = hr_job_new(&job, NULL, &err) == HR_OK &&
                hr_job_set(job, "source.location", argv[1], &err) == HR_OK &&
                hr_job_set(job, "sink.location", argv[2], &err) == HR_OK &&
                hr_job_run(job, &err) == HR_OK;
    fprintf(done ? stdout : stderr, "%s\n", done ? hr_job_summary(job) : err.message);
    hr_job_free(job);
    return done ? 0 : 1;
}
