#include "base/number.h"

#include <charconv>

namespace
{

template <typename Number> bool parse(hr_bytes text, Number *out)
{
    const char *begin = reinterpret_cast<const char *>(text.data);
    auto [end, error] = std::from_chars(begin, begin + text.size, *out);
    return error == std::errc() && end == begin + text.size;
}

template <typename Number> size_t print(char *out, Number value)
{
    return static_cast<size_t>(std::to_chars(out, out + HR_NUMBER_SIZE, value).ptr - out);
}

} // namespace

bool hr_parse_double(hr_bytes text, double *out)
{
    return parse(text, out);
}

bool hr_parse_int64(hr_bytes text, int64_t *out)
{
    return parse(text, out);
}

bool hr_parse_uint64(hr_bytes text, uint64_t *out)
{
    return parse(text, out);
}

size_t hr_print_double(char *out, double value)
{
    return print(out, value);
}

size_t hr_print_float(char *out, float value)
{
    return print(out, value);
}

size_t hr_print_int64(char *out, int64_t value)
{
    return print(out, value);
}

size_t hr_print_uint64(char *out, uint64_t value)
{
    return print(out, value);
}
