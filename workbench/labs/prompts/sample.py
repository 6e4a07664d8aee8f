"""A sample prompt for the Prompts page and its notebook."""

import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from workbench.core.errors import InvalidInput
from workbench.core.knobs import Knobs
from workbench.prompts.template import INPUT, variables_in

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.prompts.registry import Registry

SAMPLE = "explainer"
QUESTION = "Why is the sky blue?"
VARIABLES = '{"reader": "a child"}'
ROLES = ("owner", "editor", "reviewer", "viewer")  # on the page, each is also a person's name
ASKING = Knobs(model="small", rag=False, cache=False, max_tokens=96)


def add_sample(bench: "Workbench", tenant: str = "demo") -> None:
    """A released version and a draft, unless the tenant has them already."""
    owner = bench.prompts(tenant=tenant)
    with contextlib.suppress(InvalidInput):
        first = "You explain things to {{reader}}.\nBe thorough."
        owner.create(SAMPLE, first, use_case="Answers in a learning app", tags=["sample"])
        share(bench, SAMPLE, tenant)
        bench.prompts(tenant=tenant, who="reviewer").approve(SAMPLE, 1)
        owner.label(SAMPLE, "prod", 1)
        second = "Explain this to {{reader}} in one short sentence.\n{{input}}"
        bench.prompts(tenant=tenant, who="editor").save(SAMPLE, second, base=1, note="Shorter, to cost less")
        owner.label(SAMPLE, "dev", 2)


def share(bench: "Workbench", name: str, tenant: str, owner: str = "owner") -> None:
    for role in ("editor", "reviewer", "viewer"):
        bench.prompts(tenant=tenant, who=owner).grant(name, role, role)


def stored_prompts(bench: "Workbench", tenant: str) -> dict[str, "Registry"]:
    """Every prompt in which one of the page's people has a role, with a registry that can read it."""
    registries = [bench.prompts(tenant=tenant, who=who) for who in reversed(ROLES)]
    found = {entry.name: registry for registry in registries for entry in registry.find()}
    return {name: found[name] for name in sorted(found)}


def variables_of(bench: "Workbench", tenant: str, versions: Iterable[str]) -> list[str]:
    """Those that the versions need values for. A model has none."""
    stored = stored_prompts(bench, tenant)
    needed: list[str] = []
    for version in versions:
        name, _, pointer = version.partition("@")
        if name in stored:
            template = stored[name].get(name, pointer or "prod").text
            needed.extend(variables_in(template))
    return [name for name in dict.fromkeys(needed) if name != INPUT]
