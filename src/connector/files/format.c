#include "connector/files/format.h"

#include <strings.h>

#include "plugin/options.h"

static const hr_format_ops *const formats[] = {
    &hr_json_format, &hr_parquet_format, &hr_csv_format, &hr_tfrecord_format,
    &hr_text_format, &hr_binary_format,  &hr_bson_format};

static const struct {
    const char *name, *suffix;
} compressions[] = {{"gzip", ".gz"}, {"zstd", ".zst"}, {"bz2", ".bz2"}, {"zlib", ".zlib"}};

static bool has_suffix(const char *path, size_t size, const char *suffix)
{
    size_t length = strlen(suffix);
    return size >= length && strncasecmp(path + size - length, suffix, length) == 0;
}

const hr_format_ops *hr_format_named(const char *name)
{
    for (size_t i = 0; name && i < HR_COUNT(formats); i++)
        if (strcmp(formats[i]->name, name) == 0)
            return formats[i];
    return NULL;
}

const hr_format_ops *hr_format_of(const char *path)
{
    size_t size = strlen(path),
           inner = size - strlen(hr_compression_suffix(hr_compression_of(path)));
    for (size_t i = 0; i < HR_COUNT(formats); i++)
        for (const char *const *suffix = formats[i]->suffixes; *suffix; suffix++)
            if (has_suffix(path, formats[i]->compresses_itself ? size : inner, *suffix))
                return formats[i];
    return NULL;
}

hr_status hr_format_check_options(const hr_format_ops *format, const hr_options *options,
                                  bool writing, hr_error *err)
{
    const hr_option *own = writing ? format->write_options : format->read_options;
    for (size_t i = 0; i < HR_COUNT(formats); i++) {
        const hr_option *other = writing ? formats[i]->write_options : formats[i]->read_options;
        for (; other && other->name; other++)
            if (hr_option_json(options, other->name) && !hr_option_find(own, other->name))
                return hr_fail(
                    err, HR_USAGE,
                    "the option \"%s\" is for %s, not for %s; leave it out, or set format",
                    other->name, formats[i]->name, format->name);
    }
    return HR_OK;
}

const char *hr_compression_of(const char *path)
{
    for (size_t i = 0; i < HR_COUNT(compressions); i++)
        if (has_suffix(path, strlen(path), compressions[i].suffix))
            return compressions[i].name;
    return NULL;
}

const char *hr_compression_suffix(const char *compression)
{
    for (size_t i = 0; compression && i < HR_COUNT(compressions); i++)
        if (strcmp(compressions[i].name, compression) == 0)
            return compressions[i].suffix;
    return "";
}
