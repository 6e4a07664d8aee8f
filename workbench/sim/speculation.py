"""Speculative decoding on a GPU: each stream checks several draft tokens in one step.

Something cheap guesses the next k tokens, and the model checks them all in one step. It keeps the drafts up
to the first that it rejects, and adds one token of its own. If each draft is accepted with chance a, then
the first i are all kept with chance a^i, and so:

    tokens per step = 1 + a + a^2 + ... + a^k
    speed-up        = tokens per step * plain step / (checking step + k * time to write a draft)

Drafts share the step's reading of the weights and of the KV cache, but each needs its own arithmetic. So
they are nearly free while a step is memory-bound, and stop paying once it is not.
"""

from dataclasses import dataclass

from workbench.engine.work import Work
from workbench.sim.machine import Machine


def tokens_a_step(drafts: int, acceptance: float) -> float:
    """The model's own token, and each draft that was accepted with all those before it."""
    return sum(acceptance**run for run in range(drafts + 1))


def verifying(plain: Work, drafts: int) -> Work:
    """The step that checks the drafts. All of its counts grow, except the context that is read."""
    per_stream = drafts + 1
    return Work(
        tokens=plain.tokens * per_stream,
        written=plain.written * per_stream,
        context=plain.context,
        pairs=plain.pairs * per_stream,
        drafts=plain.tokens * drafts,
    )


@dataclass(frozen=True)
class Speculation:
    drafts: int = 0
    acceptance: float = 0.8
    cost: float = 0.05  # of writing one draft token, as a share of a plain step

    def speed_up(self, machine: Machine, plain: Work) -> float:
        plain_s = machine.step_s(plain)
        step_s = machine.step_s(verifying(plain, self.drafts)) + self.drafts * self.cost * plain_s
        return tokens_a_step(self.drafts, self.acceptance) * plain_s / step_s

    def step_s(self, machine: Machine, work: Work) -> float:
        """The mean time in which every stream gains one token. Prompts in the step cost what they did."""
        step_s = machine.step_s(work)
        if not (self.drafts and work.streams):
            return step_s
        plain = Work.decode(work.streams, work.context / (work.streams + work.prompts))
        return step_s + machine.step_s(plain) * (1 / self.speed_up(machine, plain) - 1)
