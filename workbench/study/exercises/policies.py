"""Checks for the exercises in which the reader writes a batching policy."""

from collections.abc import Callable, Sequence

from workbench.bench import Workbench
from workbench.engine.job import Job
from workbench.engine.policies import BatchingPolicy
from workbench.study.exercises.marking import BARE, Steps

Solution = Callable[..., BatchingPolicy]


def _jobs(*answer_tokens: int, generated: int = 0) -> list[Job]:
    """Each has a prompt of 100 tokens, and arrives a second after the one before."""
    return [Job(n, 100, tokens, float(n), generated=generated) for n, tokens in enumerate(answer_tokens)]


def _admitted(
    policy: BatchingPolicy, waiting: list[Job], running: Sequence[Job] = (), now: float = 10
) -> list[int]:
    return [job.id for job in policy.admit(waiting, running, now)]


def _in_the_engine(policy: BatchingPolicy, most: int) -> Steps:
    with Workbench(scheduler=policy) as bench:
        prompts = [f"Count up from {number}." for number in range(6)]
        replies = bench.ask_many(prompts, BARE.replace(max_tokens=12, queue_timeout_s=30))
    endings = {reply.reason if reply.outcome != "generated" else "answered" for reply in replies}
    yield "In the real engine, six requests at once are all answered", endings, {"answered"}
    sizes = [size for reply in replies for size in reply.trace.batch_sizes]
    yield f"No step holds more than {most} of them", max(sizes, default=0) <= most, True


def shortest_first(solution: Solution) -> Steps:
    policy = solution(max_batch=3)
    yield "The shortest answers go first", _admitted(policy, _jobs(90, 10, 50, 20)), [1, 3, 2]
    yield "Running requests keep their seats", _admitted(policy, _jobs(90, 10, 50), _jobs(5, 5)), [1]
    yield "A full batch admits nobody", _admitted(policy, _jobs(1), _jobs(5, 5, 5)), []
    yield "Equal lengths keep their order", _admitted(policy, _jobs(7, 7, 7, 7)), [0, 1, 2]
    yield from _in_the_engine(policy, 3)


def one_prefill(solution: Solution) -> Steps:
    policy, decoding = solution(max_batch=3), _jobs(9, 9, generated=1)
    yield "Only one prompt starts in a step", _admitted(policy, _jobs(9, 9, 9)), [0]
    yield "It may join streams that are decoding", _admitted(policy, _jobs(9, 9), decoding), [0]
    yield "It waits while another prompt is being read", _admitted(policy, _jobs(9), _jobs(9)), []
    yield "And while the batch is full", _admitted(policy, _jobs(9), _jobs(9, 9, 9, generated=1)), []
    yield from _in_the_engine(policy, 3)


def memory_budget(solution: Solution) -> Steps:
    policy = solution(max_batch=4)
    yield (
        "Requests start while their worst case fits 1,000 tokens",
        _admitted(policy, _jobs(400, 400, 50)),
        [0, 1],
    )
    yield "Running requests count", _admitted(policy, _jobs(100, 100), _jobs(600)), [0]
    yield "Nobody overtakes a large request", _admitted(policy, _jobs(800, 10), _jobs(300)), []
    yield "One that is over the budget runs alone, not never", _admitted(policy, _jobs(2000, 10)), [0]
    yield "There are still only so many seats", _admitted(policy, _jobs(*[1] * 6)), [0, 1, 2, 3]
    yield from _in_the_engine(policy, 4)


def newest_first(solution: Solution) -> Steps:
    policy, waiting = solution(max_batch=2), _jobs(9, 9, 9)
    yield "With a short queue, the oldest go first", _admitted(policy, waiting, now=2), [0, 1]
    yield "Once one has waited over 2 s, the newest go first", _admitted(policy, waiting, now=2.5), [2, 1]
    yield "Running requests keep their seats", _admitted(policy, waiting, _jobs(9), now=9), [2]
    yield "A full batch admits nobody", _admitted(policy, waiting, _jobs(9, 9), now=9), []
    yield "An empty queue is no error", _admitted(policy, []), []
    yield from _in_the_engine(policy, 2)
