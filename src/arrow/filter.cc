/* Arrow's expressions as the JSON tree of a filter. */
#include <arrow/api.h>
#include <arrow/compute/api.h>
#include <arrow/util/base64.h>

#include <cmath>
#include <cstring>
#include <map>

#include "internal.h"

namespace bridge
{
namespace
{

namespace compute = arrow::compute;
using compute::Expression;
using Text = Result<std::string>;

std::string in_quotes(std::string_view text)
{
    std::string out = "\"";
    for (unsigned char c : text) {
        char escape[8] = {static_cast<char>(c)};
        if (c < ' ' || c == '"' || c == '\\')
            std::snprintf(escape, sizeof escape, "\\u%04x", c);
        out += escape;
    }
    return out + '"';
}

std::string object(const char *key, const std::string &value)
{
    return "{" + in_quotes(key) + ":" + value + "}";
}

std::string operation(const std::string &op, const std::string &args)
{
    return R"({"op":)" + in_quotes(op) + R"(,"args":[)" + args + "]}";
}

Text json_of(const arrow::Scalar &scalar)
{
    arrow::Type::type id = scalar.type->id();
    if (!scalar.is_valid)
        return "null";
    if (id == arrow::Type::UINT64 || arrow::is_decimal(id))
        return object("$numberDecimal", in_quotes(scalar.ToString()));
    if (id == arrow::Type::BOOL || arrow::is_integer(id))
        return scalar.ToString();
    if (id == arrow::Type::DOUBLE || id == arrow::Type::FLOAT) {
        double real = id == arrow::Type::FLOAT
                          ? static_cast<const arrow::FloatScalar &>(scalar).value
                          : static_cast<const arrow::DoubleScalar &>(scalar).value;
        std::string text = arrow::DoubleScalar(real).ToString();
        return !std::isfinite(real)                    ? object("$numberDouble", in_quotes(text))
               : text.find_first_of(".e") == text.npos ? text + ".0"
                                                       : text;
    }
    if (id == arrow::Type::TIMESTAMP) {
        auto unit = static_cast<const arrow::TimestampType &>(*scalar.type).unit();
        arrow::TimestampScalar utc(static_cast<const arrow::TimestampScalar &>(scalar).value, unit);
        return object("$date", in_quotes(utc.ToString()));
    }
    if (id == arrow::Type::DATE32 || id == arrow::Type::DATE64)
        return object("$date", in_quotes(scalar.ToString()));
    if (id == arrow::Type::TIME32 || id == arrow::Type::TIME64)
        return in_quotes(scalar.ToString());
    if (const auto *bytes = dynamic_cast<const arrow::BaseBinaryScalar *>(&scalar)) {
        if (arrow::is_string(id) || id == arrow::Type::STRING_VIEW)
            return in_quotes(bytes->view());
        std::string base64 = in_quotes(arrow::util::base64_encode(bytes->view()));
        return object("$binary", R"({"base64":)" + base64 + R"(,"subType":"00"})");
    }
    return Status::Invalid("a filter has no literal of the type ", scalar.type->ToString());
}

Text column(const arrow::FieldRef &field)
{
    std::string names;
    for (const auto &part : field.nested_refs() ? *field.nested_refs() : std::vector{field}) {
        if (!part.name())
            return Status::Invalid("a filter finds columns by name, not by position");
        names += (names.empty() ? "" : ",") + in_quotes(*part.name());
    }
    return object("column", "[" + names + "]");
}

Text translate(const Expression &expression);

/* A chain of & or | becomes one level of the tree. */
Text arguments(const Expression::Call &call)
{
    std::string args;
    for (const Expression &argument : call.arguments) {
        const auto *inner = argument.call();
        bool chained = inner && inner->function_name == call.function_name &&
                       call.function_name.ends_with("_kleene");
        ARROW_ASSIGN_OR_RAISE(auto text, chained ? arguments(*inner) : translate(argument));
        args += (args.empty() ? "" : ",") + text;
    }
    return args;
}

Text membership(std::string args, const compute::SetLookupOptions &options)
{
    arrow::ChunkedArray values(options.value_set.chunks(), options.value_set.type());
    bool matches_null = options.GetNullMatchingBehavior() == compute::SetLookupOptions::MATCH;
    std::string or_nan, tested = args;
    for (int64_t i = 0; i < values.length(); i++) {
        ARROW_ASSIGN_OR_RAISE(auto scalar, values.GetScalar(i));
        ARROW_ASSIGN_OR_RAISE(auto json, json_of(*scalar));
        if (json == object("$numberDouble", in_quotes("nan")))
            or_nan = "," + operation("and", operation("is_not_null", tested) + "," +
                                                operation("!=", tested + "," + tested));
        if (scalar->is_valid || matches_null)
            args += "," + object("value", json);
    }
    return operation("or", operation("is_in", args) + or_nan);
}

bool has_real_literal(const Expression::Call &call)
{
    for (const Expression &argument : call.arguments)
        if (argument.literal() && arrow::is_floating(argument.literal()->type()->id()))
            return true;
    return false;
}

Text translate_call(const Expression::Call &call)
{
    static const std::map<std::string, std::string> ops = {
        {"and_kleene", "and"},
        {"or_kleene", "or"},
        {"invert", "not"},
        {"equal", "="},
        {"not_equal", "!="},
        {"less", "<"},
        {"less_equal", "<="},
        {"greater", ">"},
        {"greater_equal", ">="},
        {"is_null", "is_null"},
        {"is_valid", "is_not_null"},
        {"add", "+"},
        {"subtract", "-"},
        {"multiply", "*"},
        {"divide", "/"},
        {"match_like", "like"},
        {"starts_with", "starts_with"},
        {"ends_with", "ends_with"},
        {"match_substring", "contains"},
    };
    std::string name = call.function_name.substr(0, call.function_name.rfind("_checked"));
    ARROW_ASSIGN_OR_RAISE(auto args, arguments(call));
    const auto *set = dynamic_cast<const compute::SetLookupOptions *>(call.options.get());
    const auto *nulls = dynamic_cast<const compute::NullOptions *>(call.options.get());
    const auto *match = dynamic_cast<const compute::MatchSubstringOptions *>(call.options.get());
    if (name == "is_in" && set)
        return membership(args, *set);
    if (name == "is_nan")
        return operation("!=", args + "," + args);
    if (name == "is_null" && nulls && nulls->nan_is_null)
        return operation("or", operation(name, args) + "," + operation("!=", args + "," + args));
    if (name == "divide" && !has_real_literal(call))
        return Status::Invalid("pyarrow divides integers without a fraction, and a filter never "
                               "does; divide by a float, or use hr.col");
    if (!ops.contains(name) || (match && match->ignore_case))
        return Status::Invalid("a filter has no function \"", call.function_name, "\"",
                               ops.contains(name) ? " that ignores case" : "");
    return operation(ops.at(name),
                     match ? args + "," + object("value", in_quotes(match->pattern)) : args);
}

Text translate(const Expression &expression)
{
    if (expression.call())
        return translate_call(*expression.call());
    if (expression.field_ref())
        return column(*expression.field_ref());
    ARROW_ASSIGN_OR_RAISE(auto json, json_of(*expression.literal()->scalar()));
    return object("value", json);
}

Status translate_expression(char **tree, hr_bytes serialized)
{
    ARROW_RETURN_NOT_OK(compute::Initialize());
    auto buffer = std::make_shared<arrow::Buffer>(serialized.data, serialized.size);
    ARROW_ASSIGN_OR_RAISE(auto expression, compute::Deserialize(buffer));
    ARROW_ASSIGN_OR_RAISE(auto text, translate(expression));
    return (*tree = strdup(text.c_str())) ? Status::OK() : Status::OutOfMemory("out of memory");
}

} // namespace

void add_filters(hr_arrow &table)
{
    table.translate_expression = guarded<translate_expression>;
}

} // namespace bridge
