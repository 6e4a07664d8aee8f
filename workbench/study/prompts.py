"""A sample prompt for the Prompts page and its notebook."""

import contextlib
from typing import TYPE_CHECKING

from workbench.errors import InvalidInput
from workbench.knobs import Knobs

if TYPE_CHECKING:
    from workbench.bench import Workbench

SAMPLE, QUESTION, VARIABLES = "explainer", "Why is the sky blue?", '{"reader": "a child"}'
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
