/* Geo points, from every form to {"lat", "lon"}, with "z" for one that has a height. */
#include "connector/elasticsearch/walk.h"

#include <math.h>
#include <strings.h>

#define LONGEST_GEOHASH 12

enum { LON, LAT, Z, AXES };

/* Its coordinates are JSON numbers in the walk's scratch, so they keep their digits. */
typedef struct point {
    hr_buf *text;
    size_t start[AXES], size[AXES];
} point;

static bool set_axis(point *found, int axis, hr_bytes text)
{
    if (axis >= AXES || found->size[axis])
        return false;
    found->start[axis] = found->text->size;
    bool number = hr_search_put_number(found->text, text);
    found->size[axis] = found->text->size - found->start[axis];
    return number;
}

static bool set_degrees(point *found, int axis, double degrees)
{
    char text[HR_NUMBER_SIZE];
    return set_axis(found, axis, (hr_bytes){(hr_at)text, hr_print_double(text, degrees)});
}

/* The server takes the cell's south-west corner. */
static bool read_geohash(point *found, hr_bytes text)
{
    static const char alphabet[] = "0123456789bcdefghjkmnpqrstuvwxyz";
    double corner[] = {[LON] = -180, [LAT] = -90}, side[] = {[LON] = 360, [LAT] = 180};
    int axis = LON;
    for (size_t i = 0; i < text.size; i++) {
        const char *digit = memchr(alphabet, text.data[i], sizeof alphabet - 1);
        if (!digit)
            return false;
        for (int bit = 4; bit >= 0 && i < LONGEST_GEOHASH; bit--, axis = axis == LON ? LAT : LON) {
            side[axis] /= 2;
            corner[axis] += (digit - alphabet) >> bit & 1 ? side[axis] : 0;
        }
    }
    return text.size && set_degrees(found, LON, corner[LON]) &&
           set_degrees(found, LAT, corner[LAT]);
}

static bool read_separated(point *found, hr_bytes text, char separator, bool lat_first)
{
    for (int i = 0;; i++) {
        text = hr_search_trim(text);
        hr_at next = memchr(text.data, separator, text.size);
        size_t size = next ? (size_t)(next - text.data) : text.size;
        if (!set_axis(found, lat_first && i < Z ? LAT - i : i, (hr_bytes){text.data, size}))
            return false;
        if (!next)
            return true;
        text = (hr_bytes){next + 1, text.size - size - 1};
    }
}

static bool read_text(point *found, hr_bytes text)
{
    const size_t word = strlen("point");
    if (text.size && memchr(text.data, ',', text.size))
        return read_separated(found, text, ',', true);
    hr_bytes shape = hr_search_trim(text);
    if (shape.size <= word || strncasecmp((const char *)shape.data, "point", word) != 0)
        return read_geohash(found, text);
    shape = hr_search_trim((hr_bytes){shape.data + word, shape.size - word});
    return shape.size > 2 && shape.data[0] == '(' && shape.data[shape.size - 1] == ')' &&
           read_separated(found, (hr_bytes){shape.data + 1, shape.size - 2}, ' ', false);
}

static hr_at read_scalar(hr_search_walk *walk, hr_at at, hr_bytes *text)
{
    hr_at end = *at == '"' ? hr_search_string_end(walk, at) : hr_search_token_end(at);
    *text = end ? hr_search_scalar_text(walk, at, end) : (hr_bytes){0};
    return text->size ? end : NULL;
}

static hr_at read_array(hr_search_walk *walk, point *found, hr_at at)
{
    bool done;
    for (int axis = 0; (at = hr_search_step(walk, at, '[', axis == 0, &done)) && !done; axis++) {
        hr_bytes text;
        if (*at == '"' || !(at = read_scalar(walk, at, &text)) || !set_axis(found, axis, text))
            return NULL;
    }
    return at;
}

static bool is(hr_bytes text, const char *word)
{
    return hr_bytes_equal(text, hr_text_bytes(word));
}

static hr_at read_member(hr_search_walk *walk, point *found, hr_at at)
{
    hr_bytes text;
    if (!(at = hr_search_key(walk, at, &text)))
        return NULL;
    if (is(text, "coordinates"))
        return read_array(walk, found, at);
    bool type = is(text, "type"), geohash = is(text, "geohash");
    int axis = is(text, "lat") ? LAT : is(text, "lon") ? LON : AXES;
    if (!(at = read_scalar(walk, at, &text)))
        return NULL;
    if (type)
        return text.size == 5 && strncasecmp((const char *)text.data, "point", 5) == 0 ? at : NULL;
    return (geohash ? read_geohash(found, text) : set_axis(found, axis, text)) ? at : NULL;
}

static hr_at read_point(hr_search_walk *walk, point *found, hr_at at)
{
    hr_bytes text;
    bool done;
    if (*at == '[')
        return read_array(walk, found, at);
    if (*at == '"')
        return (at = read_scalar(walk, at, &text)) && read_text(found, text) ? at : NULL;
    for (bool first = true; (at = hr_search_step(walk, at, '{', first, &done)) && !done;
         first = false)
        if (!(at = read_member(walk, found, at)))
            break;
    return at;
}

static bool is_within(const point *found, int axis, double limit)
{
    double degrees;
    return found->size[axis] &&
           hr_parse_double((hr_bytes){found->text->data + found->start[axis], found->size[axis]},
                           &degrees) &&
           fabs(degrees) <= limit;
}

static void put_axis(hr_buf *out, const point *found, int axis, const char *before)
{
    hr_buf_text(out, before);
    hr_buf_put(out, found->text->data + found->start[axis], found->size[axis]);
}

hr_at hr_search_mend_point(hr_search_walk *walk, hr_at at)
{
    point found = {.text = &walk->scratch};
    walk->scratch.size = 0;
    hr_at end = read_point(walk, &found, at);
    walk->out->failed |= walk->scratch.failed;
    if (!end || !is_within(&found, LAT, 90) || !is_within(&found, LON, 180))
        return NULL;
    hr_search_cut(walk, at, end);
    put_axis(walk->out, &found, LAT, "{\"lat\":");
    put_axis(walk->out, &found, LON, ",\"lon\":");
    if (found.size[Z])
        put_axis(walk->out, &found, Z, ",\"z\":");
    hr_buf_byte(walk->out, '}');
    return end;
}
