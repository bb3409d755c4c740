/* A transform of one's own: it adds a column with the length of each text, in bytes.
 *
 * cc -shared -fPIC length.c -o length.so $(pkg-config --cflags headrace)
 * headrace run ./length.so --length_column contents --input IN --output OUT
 */
#include <headrace.h>
#include <stdlib.h>
#include <string.h>

/* The rows that came in, and the array that shows them with one more column. */
typedef struct longer {
    struct ArrowArray rows, lengths, **columns;
    const void *buffers[2];
    int64_t values[];
} longer;

static void release_lengths(struct ArrowArray *array)
{
    array->release = NULL;
}

static void release_rows(struct ArrowArray *array)
{
    longer *self = array->private_data;
    self->rows.release(&self->rows);
    free((void *)self->columns);
    free(self);
    array->release = NULL;
}

/* Nulls count as empty. */
static int64_t length_at(const struct ArrowArray *texts, bool large, int64_t row)
{
    const uint8_t *valid = texts->buffers[0];
    const int32_t *narrow = texts->buffers[1];
    const int64_t *wide = texts->buffers[1];
    row += texts->offset;
    if (valid && !(valid[row / 8] >> row % 8 & 1))
        return 0;
    return large ? wide[row + 1] - wide[row] : narrow[row + 1] - narrow[row];
}

/* Takes over `rows` if it succeeds. */
static bool add_lengths(struct ArrowArray *out, struct ArrowArray *rows, int64_t column, bool large)
{
    size_t count = (size_t)rows->n_children;
    longer *self = malloc(sizeof *self + (size_t)rows->length * sizeof(int64_t));
    struct ArrowArray **columns = (struct ArrowArray **)calloc(count + 1, sizeof *columns);
    if (!self || !columns) {
        free(self);
        free((void *)columns);
        return false;
    }
    *self = (longer){.rows = *rows,
                     .lengths = {.length = rows->length,
                                 .n_buffers = 2,
                                 .buffers = self->buffers,
                                 .release = release_lengths},
                     .columns = columns,
                     .buffers = {NULL, self->values}};
    for (int64_t row = 0; row < rows->length; row++)
        self->values[row] = length_at(rows->children[column], large, row);
    memcpy((void *)columns, (const void *)rows->children, count * sizeof *columns);
    columns[count] = &self->lengths;
    *out = (struct ArrowArray){.length = rows->length,
                               .n_buffers = 1,
                               .buffers = self->buffers,
                               .n_children = rows->n_children + 1,
                               .children = columns,
                               .release = release_rows,
                               .private_data = self};
    rows->release = NULL;
    return true;
}

static hr_status measure(hr_batch **out, const char *name, const struct ArrowSchema *schema,
                         struct ArrowArray *rows, hr_error *err)
{
    int64_t column = 0, count = schema->n_children;
    while (column < count && strcmp(schema->children[column]->name, name) != 0)
        column++;
    const char *format = column < count ? schema->children[column]->format : "";
    if (strcmp(format, "u") != 0 && strcmp(format, "U") != 0)
        return hr_fail(err, HR_DATA, "the rows have no column of text named \"%s\"", name);

    struct ArrowSchema **fields = (struct ArrowSchema **)calloc((size_t)count + 1, sizeof *fields);
    struct ArrowArray array;
    if (!fields || !add_lengths(&array, rows, column, *format == 'U')) {
        free((void *)fields);
        return hr_fail(err, HR_NOMEM, "out of memory");
    }
    /* The schema is only read, so it may borrow its parts. */
    struct ArrowSchema wider = *schema,
                       added = {.format = "l", .name = "length", .release = schema->release};
    memcpy((void *)fields, (const void *)schema->children, (size_t)count * sizeof *fields);
    fields[wider.n_children++] = &added;
    wider.children = fields;
    hr_status rc = hr_batch_import(out, &wider, &array, err);
    free((void *)fields);
    return rc;
}

static hr_status create(void **self, hr_context *context, const hr_options *options, void *user,
                        hr_error *err)
{
    (void)context, (void)user, (void)err;
    *self = (void *)hr_option_text(options, "column");
    return HR_OK;
}

/* Any number of threads call this at once, each with rows of its own. */
static hr_status apply(void *column, hr_step *step, const hr_batch *in, hr_error *err)
{
    struct ArrowSchema schema;
    struct ArrowArray rows;
    hr_batch *out = NULL;
    hr_status rc = hr_batch_export(in, &schema, &rows, err);
    if (rc != HR_OK)
        return rc;
    rc = measure(&out, column, &schema, &rows, err);
    schema.release(&schema);
    if (rows.release)
        rows.release(&rows);
    hr_step_count(step, "texts measured", hr_batch_rows(in));
    return rc == HR_OK ? hr_step_emit(step, out, err) : rc;
}

static const hr_transform_ops length = {
    .version = HR_PLUGIN_VERSION,
    .name = "length",
    .help = "adds the length of each text, in bytes",
    .options =
        (const hr_option[]){{.name = "column", .fallback = "contents", .help = "the texts"}, {0}},
    .create = create,
    .apply = apply,
};

const hr_transform_ops *const hr_transforms[] = {&length, NULL};
