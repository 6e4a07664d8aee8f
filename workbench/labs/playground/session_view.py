"""What the Playground's tabs share: the visitor's chat, who pays, and starting afresh."""

import functools
from collections.abc import Callable

from workbench.core.knobs import Knobs
from workbench.labs.playground.chat import Chat
from workbench.labs.playground.ownership import uses_things_of
from workbench.ui.memory import kept, memory
from workbench.ui.session import is_student, shared_bench, tenant, visitor, visitors_tenant


def tenant_chooser() -> Callable[[Knobs], str]:
    own = visitors_tenant()
    usual = tenant()
    return lambda knobs: own if uses_things_of(shared_bench(), own, knobs) else usual


def visitors_chat() -> Chat:
    return kept("chat", functools.partial(Chat, shared_bench(), visitor(), tenant_chooser()))


def reset() -> None:
    """Empty this visitor's cache and clear the page. Refill their bucket, unless they are a student."""
    for _, burst in memory().pop("bursts", ()):
        burst.stop()
    memory()["comparison"] = None
    visitors_chat().clear()
    services = shared_bench().internals.services
    own = visitors_tenant()
    if is_student():
        services.forget_answers(lambda owner, scope: owner == own)
    else:
        for owner in (tenant(), own):
            shared_bench().reset(owner, scope=visitor())
