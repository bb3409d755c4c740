"""Python values as Extended JSON, with the BSON types that PyMongo would send them as."""

import base64
import datetime
import decimal
import importlib
import json
import math
import numbers
import re
import uuid
from collections.abc import Mapping

from .errors import UsageError

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_REGEX_FLAGS = {"i": re.I, "l": re.L, "m": re.M, "s": re.S, "u": re.U, "x": re.X}


def dumps(value: object) -> str:
    """Text counts as Extended JSON already."""
    return value if isinstance(value, str) else json.dumps(_convert(value))


def _binary(data: bytes, subtype: int) -> object:
    return {"$binary": {"base64": base64.b64encode(data).decode(), "subType": f"{subtype:02x}"}}


def _regex(pattern: str, options: str) -> object:
    return {"$regularExpression": {"pattern": pattern, "options": options}}


def _convert(value: object) -> object:
    match value:
        case Mapping():
            return {key: _convert(item) for key, item in value.items()}
        case list() | tuple():
            return [_convert(item) for item in value]
        # These come before the built-ins, which Int64, Code and Binary derive from.
        case _ if type(value).__module__.startswith("bson."):
            util = importlib.import_module("bson.json_util")
            return json.loads(util.dumps(value, json_options=util.CANONICAL_JSON_OPTIONS))
        case None | bool() | str():
            return value
        case numbers.Integral():
            if not -(2**63) <= int(value) < 2**63:
                raise UsageError(f"{value} is too large for MongoDB; pass it as a Decimal")
            return int(value)
        case numbers.Real():
            number = float(value)
            return number if math.isfinite(number) else {"$numberDouble": json.dumps(number)}
        case decimal.Decimal():
            return {"$numberDecimal": str(value)}
        case datetime.datetime():
            moment = value if value.tzinfo else value.replace(tzinfo=datetime.UTC)
            milliseconds = (moment - _EPOCH) // datetime.timedelta(milliseconds=1)
            return {"$date": {"$numberLong": str(milliseconds)}}
        case bytes():
            return _binary(value, 0)
        case uuid.UUID():
            return _binary(value.bytes, 4)
        case re.Pattern():
            pattern = value.pattern if isinstance(value.pattern, str) else value.pattern.decode()
            return _regex(pattern, "".join(k for k, v in _REGEX_FLAGS.items() if value.flags & v))
    raise UsageError(f"MongoDB has no type for a {type(value).__qualname__}; convert it first")
