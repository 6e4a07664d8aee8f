"""What the Playground's tabs share: the visitor's chat, who pays, and starting afresh."""

import functools
from collections.abc import Callable

from workbench.core.knobs import Knobs
from workbench.labs.playground.chat import Chat
from workbench.labs.playground.ownership import uses_things_of
from workbench.labs.tuning.names import ModelNames
from workbench.ui.live import visitors_runs
from workbench.ui.memory import kept, memory
from workbench.ui.session import is_student, shared_bench, tenant, visitor, visitors_tenant

# The names of the Playground's runs.
BURST = "burst"
COMPARISON = "comparison"
# The keys of what it keeps in a visitor's memory.
BURSTS_SENT = "bursts"
WAITING_PHOTOS = "waiting photos"


def tenant_chooser() -> Callable[[Knobs], str]:
    own = visitors_tenant()
    usual = tenant()
    return lambda knobs: own if uses_things_of(shared_bench(), own, knobs) else usual


def model_names() -> ModelNames:
    return ModelNames(shared_bench, (visitors_tenant(), tenant()))


def visitors_chat() -> Chat:
    return kept("chat", functools.partial(Chat, shared_bench(), visitor(), tenant_chooser()))


def reset() -> None:
    """Empty this visitor's cache and clear the page. Refill their bucket, unless they are a student."""
    for name in (BURST, COMPARISON):
        slot = visitors_runs().slot(name)
        slot.stop()
        slot.attempt = None
    for key in (BURSTS_SENT, WAITING_PHOTOS):
        memory().pop(key, None)
    visitors_chat().clear()

    if is_student():
        shared_bench().instruments.forget_answers(visitors_tenant())
        return
    for owner in (tenant(), visitors_tenant()):
        shared_bench().reset(owner, scope=visitor())
