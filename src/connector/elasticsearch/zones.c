/* Reads TZif files (RFC 8536). */
#include "connector/elasticsearch/zones.h"

#include <ctype.h>
#include <stdio.h>

#include "base/calendar.h"

#define FOLDER "/usr/share/zoneinfo/"
#define LONGEST_NAME 64
#define LARGEST_FILE (16 * HR_KIB)
#define HEADER_SIZE 44
#define TYPE_SIZE 6
#define HOUR 3600

typedef struct hr_search_zone {
    char name[LONGEST_NAME];
    uint8_t *file;
    const uint8_t *times, *type_of_time, *types;
    size_t n_times;
    const char *rule; /* for all times after those: "\nCET-1CEST,M3.5.0,M10.5.0/3" */
} zone;

static size_t count_at(const uint8_t *header, int index)
{
    return __builtin_bswap32(hr_load_u32(header + 20 + 4 * index));
}

static size_t block_size(const uint8_t *header, size_t time_size)
{
    return HEADER_SIZE + count_at(header, 0) + count_at(header, 1) +
           count_at(header, 2) * (time_size + 4) + count_at(header, 3) * (time_size + 1) +
           count_at(header, 4) * TYPE_SIZE + count_at(header, 5);
}

/* The file has two blocks, and the second has 64-bit times. */
static bool index_file(zone *out, size_t size)
{
    if (size < HEADER_SIZE || size == LARGEST_FILE || memcmp(out->file, "TZif", 4) != 0)
        return false;
    size_t second = block_size(out->file, 4);
    if (second + HEADER_SIZE > size || second + block_size(out->file + second, 8) > size)
        return false;
    const uint8_t *header = out->file + second;
    out->n_times = count_at(header, 3);
    out->times = header + HEADER_SIZE;
    out->type_of_time = out->times + 8 * out->n_times;
    out->types = out->type_of_time + out->n_times;
    out->rule = (const char *)header + block_size(header, 8);
    for (size_t i = 0; i < out->n_times; i++)
        if (out->type_of_time[i] >= count_at(header, 4))
            return false;
    return count_at(header, 4) > 0;
}

static const zone *find_zone(hr_search_zones *zones, hr_bytes name)
{
    for (size_t i = 0; i < zones->count; i++)
        if (hr_bytes_equal(name, hr_text_bytes(zones->known[i].name)))
            return &zones->known[i];
    /* With no dot, a name cannot leave the folder. */
    if (name.size >= LONGEST_NAME || memchr(name.data, '.', name.size))
        return NULL;
    zone found = {0};
    char path[sizeof FOLDER + LONGEST_NAME];
    memcpy(found.name, name.data, name.size);
    snprintf(path, sizeof path, FOLDER "%s", found.name);
    FILE *file = fopen(path, "rbe");
    if (!file)
        return NULL;
    found.file = calloc(1, LARGEST_FILE);
    bool valid = found.file && index_file(&found, fread(found.file, 1, LARGEST_FILE, file));
    fclose(file);
    zone *kept = valid ? HR_PUSH(zones->known, zones->count) : NULL;
    if (kept)
        *kept = found;
    else
        free(found.file);
    return kept;
}

static int64_t take_number(const char **at)
{
    int64_t number = 0;
    for (int i = 0; i < 3 && isdigit((unsigned char)**at); i++)
        number = number * 10 + (*(*at)++ - '0');
    return number;
}

static int64_t take_clock(const char **at)
{
    int sign = **at == '-' ? -1 : 1;
    *at += **at == '-' || **at == '+';
    int64_t seconds = take_number(at) * HOUR;
    for (int unit = 60; unit && **at == ':'; unit /= 60) {
        ++*at;
        seconds += take_number(at) * unit;
    }
    return sign * seconds;
}

static void skip_abbreviation(const char **at)
{
    if (**at == '<')
        *at += strcspn(*at, ">");
    while (**at == '>' || isalpha((unsigned char)**at))
        ++*at;
}

/* ",M3.5.0/3" is 03:00 on the fifth or last Sunday of March. Gives that local time. */
static bool take_change(const char **at, int64_t year, int64_t *local)
{
    int64_t parts[3];
    if (!hr_starts_with(*at, ",M"))
        return false;
    ++*at;
    for (int i = 0; i < 3; i++) {
        *at += **at != 0;
        parts[i] = take_number(at);
    }
    int month = (int)parts[0];
    int64_t first = hr_days_from_date(year, month, 1);
    int64_t day = first + ((parts[2] - first - 4) % 7 + 7) % 7 + (parts[1] - 1) * 7;
    day -= day >= hr_days_from_date(year + (month == 12), month % 12 + 1, 1) ? 7 : 0;
    bool timed = **at == '/';
    *at += timed;
    *local = day * HR_SECONDS_PER_DAY + (timed ? take_clock(at) : 2 * HOUR);
    return true;
}

static bool offset_by_rule(const char *at, int64_t local, int64_t *offset)
{
    skip_abbreviation(&at);
    *offset = -take_clock(&at);
    if (*at == '\n')
        return true;
    skip_abbreviation(&at);
    int64_t summer = *at == ',' ? *offset + HOUR : -take_clock(&at), start, end;
    /* No clock changes near New Year, so a year of average length will do. */
    int64_t year = 1970 + hr_floor_divide(local, 31556952);
    if (!take_change(&at, year, &start) || !take_change(&at, year, &end))
        return false;
    start += HR_MAX(summer - *offset, 0);
    end += HR_MAX(*offset - summer, 0);
    if (start < end ? local >= start && local < end : local >= start || local < end)
        *offset = summer;
    return true;
}

static int64_t offset_after(const zone *found, size_t changes)
{
    size_t type = changes ? found->type_of_time[changes - 1] : 0;
    return (int32_t)__builtin_bswap32(hr_load_u32(found->types + type * TYPE_SIZE));
}

bool hr_search_zone_offset(hr_search_zones *zones, hr_bytes name, int64_t local, int64_t *offset)
{
    const zone *found = find_zone(zones, name);
    if (!found)
        return false;
    size_t low = 0, high = found->n_times;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int64_t time = (int64_t)__builtin_bswap64(hr_load_u64(found->times + 8 * middle));
        if (local - HR_MAX(offset_after(found, middle), offset_after(found, middle + 1)) < time)
            high = middle;
        else
            low = middle + 1;
    }
    *offset = offset_after(found, low);
    bool ruled = low == found->n_times && found->rule[0] == '\n' && found->rule[1] > ' ';
    return !ruled || offset_by_rule(found->rule + 1, local, offset);
}

void hr_search_zones_clear(hr_search_zones *zones)
{
    for (size_t i = 0; i < zones->count; i++)
        free(zones->known[i].file);
    free(zones->known);
    *zones = (hr_search_zones){0};
}
