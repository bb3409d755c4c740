/* What `headrace run` does, from a program.
 *
 * cc chain.c -o chain $(pkg-config --cflags --libs headrace) && ./chain IN OUT
 */
#include <headrace.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s INPUT OUTPUT\n", argv[0]);
        return 2;
    }
    const char *const arguments[] = {"doc_id,ededup",
                                     "--doc_id_hash_column=document_id",
                                     "--input",
                                     argv[1],
                                     "--output",
                                     argv[2],
                                     NULL};
    hr_error err;
    hr_job *job = NULL;
    bool done = hr_job_new(&job, NULL, &err) == HR_OK &&
                hr_job_run_chain(job, arguments, NULL, &err) == HR_OK;
    fprintf(done ? stdout : stderr, "%s\n", done ? hr_job_summary(job) : err.message);
    hr_job_free(job);
    return done ? 0 : 1;
}
