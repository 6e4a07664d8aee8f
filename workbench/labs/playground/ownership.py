"""Which tenant a Playground request belongs to."""

from typing import TYPE_CHECKING

from workbench.core.knobs import Knobs, is_tuned
from workbench.labs.prompts.sample import stored_prompts
from workbench.labs.rag.uploads import UPLOADS

if TYPE_CHECKING:
    from workbench.bench import Workbench


def uses_things_of(bench: "Workbench", tenant: str, knobs: Knobs) -> bool:
    """Documents, tuned models and stored prompts are served only to the tenant that owns them."""
    services = bench.internals.services
    prompt = knobs.stored_prompt.partition("@")[0]
    return bool(
        (knobs.rag and knobs.collection == UPLOADS and UPLOADS in services.library.names(tenant))
        or (is_tuned(knobs.model) and services.versions.newest_first(tenant, id=knobs.model))
        or (prompt and prompt in stored_prompts(bench, tenant))
    )
