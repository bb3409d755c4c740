#include "column/lane.h"

#define LOW_BITS 0x0101010101010101

static void unpack_bits(uint8_t *out, const uint8_t *bits, int64_t first, size_t count)
{
    size_t i = 0;
    for (; i < count && (first + (int64_t)i) % 8; i++)
        out[i] = hr_bit(bits, first + (int64_t)i);
    for (const uint8_t *at = bits + (first + (int64_t)i) / 8; i + 8 <= count; i += 8) {
        uint64_t own_bit = *at++ * (uint64_t)LOW_BITS & 0x8040201008040201;
        uint64_t bytes = (own_bit + 0x7F7F7F7F7F7F7F7F) >> 7 & LOW_BITS;
        memcpy(out + i, &bytes, sizeof bytes);
    }
    for (; i < count; i++)
        out[i] = hr_bit(bits, first + (int64_t)i);
}

void hr_pack_bits(uint8_t *out, const uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i + 8 <= count; i += 8)
        *out++ = (uint8_t)(hr_load_u64(bytes + i) * 0x0102040810204080 >> 56);
    for (size_t i = 0; i < count % 8; i++)
        *out = (uint8_t)((i ? *out : 0) | bytes[count / 8 * 8 + i] << i);
}

void hr_load_validity(uint8_t *out, const hr_type *type, const struct ArrowArray *array,
                      int64_t first, size_t count)
{
    if (type->kind != HR_KIND_NULL && array->null_count && array->buffers[0])
        unpack_bits(out, array->buffers[0], array->offset + first, count);
    else
        memset(out, type->kind != HR_KIND_NULL, count);
}

#define WIDEN(to, type)                                                                            \
    for (size_t i = 0; i < count; i++) {                                                           \
        type value;                                                                                \
        memcpy(&value, values + i * sizeof value, sizeof value);                                   \
        (to)[i] = (__typeof__(*(to)))value;                                                        \
    }

void hr_lane_load(hr_lane *restrict lane, const hr_type *type, const struct ArrowArray *array,
                  int64_t first, int64_t end)
{
    size_t count = lane->count = (size_t)HR_MIN(end - first, HR_LANE_ROWS);
    lane->real = type->kind == HR_KIND_FLOAT;
    hr_load_validity(lane->valid, type, array, first, count);
    uint8_t flags[HR_LANE_ROWS];
    const uint8_t *values = flags;
    if (type->kind == HR_KIND_BOOL)
        unpack_bits(flags, array->buffers[1], array->offset + first, count);
    else
        values = (const uint8_t *)array->buffers[1] + (array->offset + first) * type->width;

    if (type->width == 8) {
        memcpy(lane->integers, values, count * sizeof *lane->integers);
    } else if (type->width == 4 && lane->real) {
        WIDEN(lane->reals, float)
    } else if (type->width == 4 && type->kind != HR_KIND_UINT) {
        WIDEN(lane->integers, int32_t)
    } else if (!lane->real) {
        int64_t mask = type->kind == HR_KIND_UINT ? ((int64_t)1 << 8 * type->width) - 1 : -1;
        for (size_t i = 0; i < count; i++)
            lane->integers[i] = hr_load_int(values, type->width, (int64_t)i) & mask;
    } else {
        for (size_t i = 0; i < count; i++) {
            hr_value half = {0};
            hr_value_at(&half, type, array, first + (int64_t)i);
            lane->reals[i] = half.real;
        }
    }
}
