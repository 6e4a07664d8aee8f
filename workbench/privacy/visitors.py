"""A visitor of the app owns one tenant, and a scope within any other. Both carry the visitor's id."""

import re

_TENANT = re.compile(r"visitor ([0-9a-f]{8,32})(?: .*)?")
_VISITOR = re.compile(r"[0-9a-f]{32}")
_BATCH_SCOPE = "batch"  # it keeps a batch off its tenant's live limits, and names no owner


def tenant_of(visitor: str) -> str:
    return f"visitor {visitor}"


def audience(tenant: str, scope: str) -> str:
    """Who may see a request's text: a visitor or another scope's owner. Empty for the operator."""
    owner = scope.partition("/")[0]
    if owner and owner != _BATCH_SCOPE:
        return owner
    return _visitor_who_owns(tenant)


def is_another_visitors(tenant: str, scope: str, visitor: str) -> bool:
    if owner := _visitor_who_owns(tenant):
        return owner != visitor
    whose = audience(tenant, scope)
    return whose != visitor and bool(_VISITOR.fullmatch(whose))


def _visitor_who_owns(tenant: str) -> str:
    named = _TENANT.fullmatch(tenant)
    return named[1] if named else ""
