"""Whether a reply is JSON that fits a schema. A `$ref` is never fetched."""

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any, NoReturn

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

_LONGEST_SCHEMA = 50_000
_FENCE = "```"
_SHAPES = {
    "type",
    "properties",
    "required",
    "items",
    "enum",
    "const",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "$ref",
}
_KEYWORDS = {
    *Draft202012Validator.VALIDATORS,
    *(
        "$id",
        "$defs",
        "$comment",
        "definitions",
        "title",
        "description",
        "default",
        "examples",
        "then",
        "else",
    ),
}


def as_schema(expected: Any, *, is_asked_for: bool) -> Any:
    """An expected object is the value itself, unless it is plainly a schema.

    Read as a schema, `{"city": "Oslo", "format": "celsius"}` would pass every reply.
    """
    if not isinstance(expected, dict):
        return {"const": expected}
    if "$schema" in expected or (expected.get("type") == "object" and "properties" in expected):
        return expected
    if expected.keys() <= _KEYWORDS and not _SHAPES.isdisjoint(expected):
        # {"type": "refund"} is a value, but a faulty schema where the item names the scorer `json`.
        with suppress(ValueError):
            if not is_asked_for:
                check_schema(json.dumps(expected))
            return expected
    return {"const": expected}


def fits_schema(reply: str, schema: str) -> bool:
    """The JSON is the whole reply, or the whole of its first code block."""
    block = reply.partition(_FENCE)[2].partition(_FENCE)[0]
    for text in (reply, block[4:] if block[:4].lower() == "json" else block):
        try:
            value = json.loads(text, parse_constant=_not_json)
        except (ValueError, RecursionError):
            continue
        return bool(_validator(schema).is_valid(value))
    return False


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


@lru_cache(maxsize=256)
def _validator(text: str) -> Any:
    schema = json.loads(text, parse_constant=_not_json)
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ValueError('write an object, such as {"type": "array"}')
    # The default registry downloads what a $ref names. An empty one does not.
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def check_schema(text: str) -> None:
    if len(text) > _LONGEST_SCHEMA:
        raise ValueError(f"has a schema of over {_LONGEST_SCHEMA:,} characters")
    try:
        validator = _validator(text)
        if validator.schema.keys() != {"const"}:
            validator.check_schema(validator.schema)
            root = Resource.from_contents(validator.schema, DRAFT202012)
            _follow_references(root, Registry().resolver_with_root(root))
    except SchemaError as error:
        raise ValueError(f"has a faulty schema ({error.json_path[:80]}: {error.message[:120]})") from None
    except Unresolvable as error:
        raise ValueError(f"has a $ref to {error.ref[:80]!r}, which is not inside its schema") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"has a faulty schema ({error})") from None


def _follow_references(resource: Any, resolver: Any) -> None:
    for keyword in ("$ref", "$dynamicRef"):
        if isinstance(resource.contents, dict) and keyword in resource.contents:
            resolver.lookup(resource.contents[keyword])
    for inner in resource.subresources():
        _follow_references(inner, resolver.in_subresource(inner))
