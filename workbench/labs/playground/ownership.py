"""Which tenant a Playground request belongs to."""

from typing import TYPE_CHECKING

from workbench.core.knobs import Knobs, is_tuned
from workbench.labs.prompts.sample import stored_prompts
from workbench.labs.rag.uploads import UPLOADS

if TYPE_CHECKING:
    from workbench.bench import Workbench


def uses_things_of(bench: "Workbench", tenant: str, knobs: Knobs) -> bool:
    """Documents, tuned models and stored prompts are served only to the tenant that owns them."""
    instruments = bench.instruments
    if knobs.rag and knobs.collection == UPLOADS and UPLOADS in instruments.library.names(tenant):
        return True
    if is_tuned(knobs.model) and instruments.has_tuned_model(tenant, knobs.model):
        return True
    prompt_name = knobs.stored_prompt.partition("@")[0]
    return bool(prompt_name) and prompt_name in stored_prompts(bench, tenant)
