/* Scalars as BSON. */
#include "codec/writer.h"

#include "base/calendar.h"
#include "base/number.h"
#include "codec/bson_read.h"
#include "column/decimal.h"

HR_INLINE hr_status put(hr_writer *writer, uint8_t type, const void *payload, size_t size)
{
    hr_write_bson_type(writer, type);
    hr_buf_put(writer->out, payload, size);
    return HR_OK;
}

static int32_t length_of(size_t size)
{
    return (int32_t)HR_MIN(size, INT32_MAX); /* such a document is refused for its size */
}

static hr_status write_string(hr_writer *writer, hr_bytes text)
{
    put(writer, HR_BSON_STRING, &(int32_t){length_of(text.size + 1)}, sizeof(int32_t));
    hr_buf_put(writer->out, text.data, text.size);
    hr_buf_byte(writer->out, 0);
    return HR_OK;
}

static hr_status write_binary(hr_writer *writer, const hr_value *value)
{
    size_t inner = value->subtype == HR_BSON_OLD_BINARY ? sizeof(int32_t) : 0;
    put(writer, HR_BSON_BINARY, &(int32_t){length_of(value->bytes.size + inner)}, sizeof(int32_t));
    hr_buf_byte(writer->out, value->subtype);
    hr_buf_put(writer->out, &(int32_t){length_of(value->bytes.size)}, inner);
    hr_buf_put(writer->out, value->bytes.data, value->bytes.size);
    return HR_OK;
}

static hr_status write_date(hr_writer *writer, int64_t ticks, int scale, hr_error *err)
{
    int64_t milliseconds = ticks;
    if (writer->truncate_times && scale > 3) {
        milliseconds = hr_floor_divide(ticks, hr_power_of_ten[scale - 3]);
    } else if (!hr_rescale(&milliseconds, scale, 3)) {
        char text[HR_TIME_SIZE];
        return hr_fail(err, HR_DATA, "%.*s does not fit BSON's dates, which count milliseconds%s",
                       (int)hr_print_timestamp(text, ticks, scale), text,
                       scale > 3 ? "; set truncate_times to cut it" : "");
    }
    return put(writer, HR_BSON_DATE, &milliseconds, sizeof milliseconds);
}

static hr_status write_decimal(hr_writer *writer, hr_bytes text, hr_error *err)
{
    uint8_t raw[16];
    if (hr_decimal128_parse(raw, text))
        return put(writer, HR_BSON_DECIMAL128, raw, sizeof raw);
    return hr_fail(err, HR_DATA, "BSON has no type that holds %.*s exactly",
                   (int)HR_MIN(text.size, 80), text.data);
}

hr_status hr_write_bson_scalar(hr_writer *writer, const hr_value *value, hr_error *err)
{
    char text[HR_DECIMAL_SIZE];
    hr_bytes number = {(uint8_t *)text, 0};
    switch (value->kind) {
    case HR_VALUE_NULL: hr_write_bson_type(writer, HR_BSON_NULL); return HR_OK;
    case HR_VALUE_BOOL: return put(writer, HR_BSON_BOOL, value->raw, 1);
    case HR_VALUE_INT32: return put(writer, HR_BSON_INT32, value->raw, 4);
    case HR_VALUE_INT64:
        return value->unsized && value->integer == (int32_t)value->integer
                   ? put(writer, HR_BSON_INT32, value->raw, 4)
                   : put(writer, HR_BSON_INT64, value->raw, 8);
    case HR_VALUE_FLOAT:
    case HR_VALUE_DOUBLE: return put(writer, HR_BSON_DOUBLE, value->raw, 8);
    case HR_VALUE_UINT64:
        number.size = hr_print_uint64(text, (uint64_t)value->integer);
        return write_decimal(writer, number, err);
    case HR_VALUE_DECIMAL:
        number.size = hr_decimal_print(text, value->bytes, value->scale);
        return write_decimal(writer, number, err);
    case HR_VALUE_LITERAL: return write_decimal(writer, value->bytes, err);
    case HR_VALUE_DECIMAL128: return put(writer, HR_BSON_DECIMAL128, value->raw, 16);
    case HR_VALUE_STRING: return write_string(writer, value->bytes);
    case HR_VALUE_BINARY: return write_binary(writer, value);
    case HR_VALUE_OBJECT_ID: return put(writer, HR_BSON_OBJECT_ID, value->raw, HR_OBJECT_ID_SIZE);
    case HR_VALUE_TIMESTAMP: return write_date(writer, value->integer, value->scale, err);
    case HR_VALUE_DATE: return write_date(writer, value->integer * HR_SECONDS_PER_DAY, 0, err);
    case HR_VALUE_BSON:
        if (value->subtype == HR_BSON_DOCUMENT &&
            (value->bytes.size < 5 || hr_load_u32(value->bytes.data) != value->bytes.size))
            return hr_bson_damaged(err);
        return put(writer, value->subtype, value->bytes.data, value->bytes.size);
    default: return write_string(writer, hr_value_as_text(text, value));
    }
}
