#include "codec/crc.h"

#include <pthread.h>

#define POLYNOMIAL 0x82F63B78u
/* The instruction takes three cycles and can start in each, so three lanes run side by side. */
#define LANE ((size_t)128)

/* What a byte adds to the checksum when 0 to 7 bytes follow it. */
static uint32_t by_byte[8][256];
/* What each byte of a checksum turns into over a lane of zeros. */
static uint32_t over_lane[4][256];
static pthread_once_t tables_made = PTHREAD_ONCE_INIT;

static uint32_t over_zeros(uint32_t crc, size_t count)
{
    while (count--)
        crc = crc >> 8 ^ by_byte[0][crc & 0xFF];
    return crc;
}

static void make_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
        by_byte[0][byte] = crc;
    }
    for (uint32_t byte = 0; byte < 256; byte++) {
        for (size_t i = 1; i < 8; i++)
            by_byte[i][byte] = over_zeros(by_byte[0][byte], i);
        for (size_t i = 0; i < 4; i++)
            over_lane[i][byte] = over_zeros(byte << 8 * i, LANE);
    }
}

uint32_t hr_crc32c_portable(const uint8_t *data, size_t size)
{
    pthread_once(&tables_made, make_tables);
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; data += 8, size -= 8) {
        uint64_t word = hr_load_u64(data) ^ crc;
        crc = 0;
        for (size_t i = 0; i < 8; i++)
            crc ^= by_byte[7 - i][word >> 8 * i & 0xFF];
    }
    for (; size; data++, size--)
        crc = over_zeros(crc ^ *data, 1);
    return ~crc;
}

#ifdef __x86_64__
#include <nmmintrin.h>

static uint64_t skip_lane(uint64_t crc)
{
    return over_lane[0][crc & 0xFF] ^ over_lane[1][crc >> 8 & 0xFF] ^
           over_lane[2][crc >> 16 & 0xFF] ^ over_lane[3][crc >> 24 & 0xFF];
}

static __attribute__((target("sse4.2"))) uint32_t crc_sse42(const uint8_t *data, size_t size)
{
    uint64_t crc = UINT32_MAX;
    if (size >= 3 * LANE)
        pthread_once(&tables_made, make_tables);
    for (; size >= 3 * LANE; data += 3 * LANE, size -= 3 * LANE) {
        uint64_t second = 0, third = 0;
        for (size_t at = 0; at < LANE; at += 8) {
            crc = _mm_crc32_u64(crc, hr_load_u64(data + at));
            second = _mm_crc32_u64(second, hr_load_u64(data + LANE + at));
            third = _mm_crc32_u64(third, hr_load_u64(data + 2 * LANE + at));
        }
        crc = skip_lane(skip_lane(crc) ^ second) ^ third;
    }
    for (; size >= 8; data += 8, size -= 8)
        crc = _mm_crc32_u64(crc, hr_load_u64(data));
    for (; size; data++, size--)
        crc = _mm_crc32_u8((uint32_t)crc, *data);
    return ~(uint32_t)crc;
}
#endif

uint32_t hr_crc32c(const uint8_t *data, size_t size)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2"))
        return crc_sse42(data, size);
#endif
    return hr_crc32c_portable(data, size);
}
