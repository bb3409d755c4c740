"""Random documents and filters, and what docs/filters.md says of them, worked out in Python."""

import math
import operator
import re
from datetime import datetime
from decimal import Decimal
from fractions import Fraction

from bson import Binary, Code, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp

OID = "65a000000000000000000001"
NUMBERS = [0, 1, 2, -3, 7, Int64(2**53 + 1), Int64(2**63 - 1), 0.1, 1.0, 2.5, -0.0, 2.0**53, 1e300]
NUMBERS += [math.nan, math.inf, -math.inf]
DECIMALS = [Decimal128(text) for text in ["0.1", "1.00", "2.50", "-3", "NaN", "1E+400", "Infinity"]]
STRINGS = ["", "a", "A", "ab", "B", "b", "é", "a.b", "a%", "$a", "a\nb", "1", OID, "2024-01-02"]
TIMES = [datetime(2024, 1, 2), datetime(2024, 1, 2, 0, 0, 0, 1000), datetime(1969, 12, 31)]
IDS = [ObjectId(OID), ObjectId("65a000000000000000000002")]
OTHERS = [True, False, None, [], [1], [None], ["a", 7], [{"x": 1}], {}, Binary(b"a", 5), Code("a")]
OTHERS += [MinKey(), MaxKey(), Regex("a"), Timestamp(1, 1)]
VALUES = NUMBERS + DECIMALS + STRINGS + TIMES + IDS + OTHERS

# A field may hold one type, which takes the tight loops, or any.
FIELDS = {
    "i": [0, 1, 2, -3, 7, None],
    "f": [1, 2, 0.1, 2.5, math.nan, None],
    "s": STRINGS,
    "t": TIMES,
    "o": IDS,
    "m": VALUES,
    "a.b": VALUES,
    "$d": VALUES,
}
PATHS = [(name,) for name in FIELDS] + [("m",), ("m",), ("d", "x"), ("d", "y", "x"), ("d",)]
PATHS += [("m", "x"), ("m", "0"), ("e", "x")]

# SQL, and each value that it stands for. A fraction is a double, except to a decimal.
LITERALS = [(str(n), [n]) for n in [0, 1, 2, -3, 2**53, 2**53 + 1, 2**63 - 1]]
LITERALS += [(text, [float(text)]) for text in ["0.1", "2.5", "1.0", "-2.5", "1e300"]]
LITERALS += [(text, [Decimal(text)]) for text in ["9223372036854775808", "0.10000000000000000001"]]
LITERALS += [(f"'{text}'", [text]) for text in STRINGS[:-2]]
LITERALS += [
    (f"'{OID}'", [OID, IDS[0]]),
    ("'2024-01-02'", ["2024-01-02", TIMES[0]]),
    ("DATE '2024-01-02'", [TIMES[0]]),
    ("TIMESTAMP '2024-01-02 00:00:00.0005'", [datetime(2024, 1, 2, 0, 0, 0, 500)]),
    ("TIMESTAMP '2024-01-02T01:00:00.001+01:00'", [TIMES[1]]),
    ("TRUE", [True]),
    ("FALSE", [False]),
    ("NULL", [None]),
]
PATTERNS = ["a%", "%b", "_", "%", "", "a_b", "a.%", r"a\%", "%$%", "A%", "%a%b%"]
COMPARISONS = {"=": "eq", "==": "eq", "!=": "ne", "<>": "ne", "<": "lt", "<=": "le"}
COMPARISONS |= {">": "gt", ">=": "ge"}


def random_document(rng, number):
    document = {name: rng.choice(values) for name, values in FIELDS.items() if rng.random() < 0.9}
    nested = {"x": rng.choice(VALUES), "y": {"x": rng.choice(VALUES)}}
    document["d"] = rng.choice([nested, nested, nested, [nested], rng.choice(VALUES)])
    document["e"] = rng.choice([None, {"x": 1}, {"x": 2.5}, {"z": 1}])
    return {"_id": number, **document}


def find(document, path):
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document.to_decimal() if isinstance(document, Decimal128) else document


def kind(value):
    if type(value) in (int, Int64, float, Decimal):
        return "number"
    return type(value) if type(value) in (bool, str, datetime, ObjectId, Binary) else None


def compare(name, a, b):
    if kind(a) is None or kind(a) != kind(b):
        return None
    if a != a or b != b:
        return name == "ne"
    if isinstance(a, Binary):
        a, b = bytes(a), bytes(b)
    return getattr(operator, name)(a, b)


def compare_with_literal(name, value, readings):
    literal = next((r for r in readings if kind(r) == kind(value)), None)
    if isinstance(value, Decimal) and isinstance(literal, float):
        literal = Decimal(repr(literal))
    return compare(name, value, literal)


def all_of(verdicts):
    return False if False in verdicts else None if None in verdicts else True


def any_of(verdicts):
    return True if True in verdicts else None if None in verdicts else False


def negate(verdict):
    return None if verdict is None else not verdict


def like(value, pattern):
    wildcards = {"%": ".*", "_": "."}
    parts = (wildcards.get(p) or re.escape(p[-1]) for p in re.findall(r"\\?.", pattern))
    return bool(re.fullmatch("".join(parts), value, re.S)) if type(value) is str else None


def random_column(rng, paths):
    path = rng.choice(paths)
    return ".".join(f'"{name}"' for name in path), lambda document: find(document, path)


def random_arithmetic(rng):
    symbol, number = rng.choice("+-*/%"), rng.choice([0, 2, -3])

    def calculate(document):
        value = find(document, ("i",))
        if value is None or (symbol in "/%" and number == 0):
            return None
        if symbol == "%":
            return value - number * math.trunc(Fraction(value, number))
        operations = {"+": "add", "-": "sub", "*": "mul", "/": "truediv"}
        return getattr(operator, operations[symbol])(value, number)

    return f"i {symbol} {number}", calculate


def random_predicate(rng, paths):
    form = rng.choice(["compare"] * 4 + ["flipped", "columns", "null", "in", "between", "like"])
    sql, get = random_column(rng, paths) if rng.random() < 0.93 else random_arithmetic(rng)
    symbol, name = rng.choice(list(COMPARISONS.items()))
    (first, low), (second, high) = rng.choices(LITERALS, k=2)
    if form == "compare":
        return f"{sql} {symbol} {first}", lambda d: compare_with_literal(name, get(d), low)
    if form == "flipped":
        return f"{first} < {sql}", lambda d: compare_with_literal("gt", get(d), low)
    if form == "columns":
        other, get_other = random_column(rng, paths)
        return f"{sql} {symbol} {other}", lambda d: compare(name, get(d), get_other(d))
    start, pattern = rng.randrange(len(LITERALS)), rng.choice(PATTERNS)
    items = LITERALS[start : start + rng.randrange(5)]
    rest, test = {
        "null": ("NULL", lambda v: v is None),
        "in": (
            f"IN ({', '.join(text for text, _ in items)})",
            lambda v: any_of([compare_with_literal("eq", v, item) for _, item in items]),
        ),
        "between": (
            f"BETWEEN {first} AND {second}",
            lambda v: all_of(
                [compare_with_literal("ge", v, low), compare_with_literal("le", v, high)]
            ),
        ),
        "like": (f"LIKE '{pattern}'", lambda v: like(v, pattern)),
    }[form]
    sql += " IS" * (form == "null")
    if rng.random() < 0.5:
        return f"{sql} NOT {rest}", lambda d: negate(test(get(d)))
    return f"{sql} {rest}", lambda d: test(get(d))


def random_filter(rng, paths=PATHS, depth=2):
    """SQL text, and a function from a document to True, False or None."""
    form = rng.choice(["AND", "OR", "NOT", "", ""]) if depth else ""
    if not form:
        return random_predicate(rng, paths)
    (a, test_a), (b, test_b) = (random_filter(rng, paths, depth - 1) for _ in range(2))
    if form == "NOT":
        return f"NOT ({a})", lambda d: negate(test_a(d))
    join = all_of if form == "AND" else any_of
    return f"({a}) {form} ({b})", lambda d: join([test_a(d), test_b(d)])
