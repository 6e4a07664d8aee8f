"""Check a value against a JSON schema that a caller or a server wrote."""

import json
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import jsonschema
import referencing
import regex

from workbench.core.errors import InvalidInput

_PATTERN_TIMEOUT_S = 1.0
_LONGEST_MESSAGE = 300
# Those that need no further package, so that a verdict does not depend on what is installed.
_FORMATS = jsonschema.FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])


def violation(value: Any, schema: Mapping[str, Any], *, quoting: bool = True) -> str:
    """How the value breaks the schema, or "" if it fits.

    Without `quoting`, the message holds nothing of the value, and so may be kept where operators read it.
    Raises InvalidInput if the schema itself is broken.
    """
    try:
        dialect = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        keywords = {
            "pattern": _pattern,
            "patternProperties": _pattern_properties,
            "additionalProperties": _additional_properties,
            "multipleOf": _multiple_of,
        }
        checker = jsonschema.validators.extend(dialect, keywords)
        # With $schema left in, a reference to the root would go back to the library's own keywords.
        rules = {keyword: rule for keyword, rule in schema.items() if keyword != "$schema"}
        # An empty registry, since the default one would fetch any address that a $ref names.
        errors = checker(rules, registry=referencing.Registry(), format_checker=_FORMATS).iter_errors(value)
        error = jsonschema.exceptions.best_match(errors)
    except TimeoutError:
        return "a pattern in the schema took too long to match"
    except Exception as fault:  # the library raises whatever a malformed schema happens to cause
        reason = str(fault).partition("\n")[0][:_LONGEST_MESSAGE]
        raise InvalidInput(f"The JSON schema cannot be used: {reason}") from None
    if error is None:
        return ""
    if not quoting:
        rule = ".".join(map(str, error.absolute_schema_path))
        return f"it breaks the rule at {rule}"[:_LONGEST_MESSAGE]
    return f"at {error.json_path}, {error.message}"[:_LONGEST_MESSAGE]


def violation_in(document: str, schema: Mapping[str, Any]) -> str:
    """As `violation` without quoting, for a text that is meant to be JSON."""
    try:
        value = json.loads(document)
    except (ValueError, RecursionError):
        return "it is not JSON"
    return violation(value, schema, quoting=False)


def _matches(pattern: str, text: str) -> bool:
    """Unlike `re`, this engine knows \\p{L} and (?<name>...), and can give up on a slow pattern."""
    return regex.search(pattern, text, timeout=_PATTERN_TIMEOUT_S) is not None


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, rules: Any, value: Any, schema: Any) -> Iterator[Exception]:
    if not isinstance(value, dict):
        return
    for pattern, rule in rules.items():
        for name in value:
            if _matches(pattern, name):
                yield from validator.descend(value[name], rule, path=name)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[Exception]:
    if not isinstance(value, dict):
        return
    for name in value:
        is_listed = name in schema.get("properties", {})
        if is_listed or any(_matches(pattern, name) for pattern in schema.get("patternProperties", {})):
            continue
        if rule is False:
            yield jsonschema.ValidationError(f"{name!r} is not one of the properties")
        else:
            yield from validator.descend(value[name], rule, path=name)


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[Exception]:
    """In decimal, as JSON writes numbers. In binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")
