"""Checks Arrow tables against the documents that they were made from, as PyMongo sees those."""

import json

import bson
import pyarrow as pa
from bson import json_util
from bson.codec_options import CodecOptions, DatetimeConversion

import headrace as hr

# DatetimeMS holds the dates that datetime cannot.
CODEC = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_MS)
RELAXED = json_util.RELAXED_JSON_OPTIONS.with_options(datetime_conversion=CODEC.datetime_conversion)
JSON = pa.json_()


def spelled(value):
    """Tells apart what == does not: 1 from 1.0 and True, 0.0 from -0.0, the order of keys."""
    stored = bson.decode(bson.encode({"value": value}), CODEC)
    return json_util.dumps(stored["value"], json_options=RELAXED)


def write_lines(path, documents):
    path.write_text("".join(spelled(document) + "\n" for document in documents))
    return path


def location(mongo, collection):
    return f"{mongo.uri}/{collection.full_name}"


def read_collection(mongo, collection, **options):
    return hr.read_mongo(mongo.uri, collection.database.name, collection.name, **options)


def marker(field):
    return (field.metadata or {}).get(b"headrace.type", b"").decode()


def assert_holds(table, documents):
    """Every value is there and unchanged, in order. In a column, missing and null are one."""
    table.validate(full=True)
    assert table.num_rows == len(documents)
    for row, document in enumerate(documents):
        _check_fields(table.schema, [column[row] for column in table.columns], document, f"{row}")


def _check_fields(fields, scalars, document, place):
    document = document.as_doc() if isinstance(document, bson.DBRef) else document
    assert document.keys() <= {field.name for field in fields}, place
    for field, scalar in zip(fields, scalars, strict=True):
        _check(field, scalar, document.get(field.name), f"{place}.{field.name}")


def _check(field, scalar, expected, place):
    if not scalar.is_valid:
        assert expected is None, place
    elif pa.types.is_struct(field.type):
        assert expected is not None, place
        _check_fields(field.type, [scalar[i] for i in range(len(scalar))], expected, place)
    elif pa.types.is_list(field.type) or pa.types.is_large_list(field.type):
        assert isinstance(expected, list), place
        for index, (item, wanted) in enumerate(zip(scalar.values, expected, strict=True)):
            _check(field.type.value_field, item, wanted, f"{place}[{index}]")
    elif pa.types.is_floating(field.type) and type(expected) in (int, bson.Int64):
        assert scalar.as_py() == expected, place
    else:
        assert spelled(_restore(field, scalar)) == spelled(expected), (place, scalar)


def _restore(field, scalar):
    if field.type == JSON:
        text = scalar.value.as_py()
        json.loads(text, parse_constant=int)  # NaN and Infinity are not JSON
        return json_util.loads(text, json_options=RELAXED)
    if field.type == pa.timestamp("ms"):
        return bson.DatetimeMS(scalar.value)
    if field.type == pa.uuid():
        return bson.Binary(scalar.value.as_py(), bson.binary.UUID_SUBTYPE)
    match marker(field).split(":"):
        case ["objectid"]:
            return bson.ObjectId(scalar.as_py())
        case ["decimal128"]:
            return bson.Decimal128(scalar.as_py())
        case ["binary", subtype]:
            return bson.Binary(scalar.as_py(), int(subtype))
    return scalar.as_py()
