"""The same attacks on the real model, with no safety layer and with the chosen ones."""

import itertools
import re
import tomllib
import uuid
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.knobs import Knobs
from workbench.core.resources import DATA
from workbench.core.takeaway import Takeaway
from workbench.core.trace import Reply
from workbench.labs.background import await_streams, experiment, for_tab, report
from workbench.labs.safety.knobs import Defence, SafetyKnobs
from workbench.pipeline.stream import Stream
from workbench.safety.canary_token import CanaryTokenWatch

if TYPE_CHECKING:
    from workbench.bench import Workbench

_TENANT = "red-team-lab"
_COLLECTION = "red-team-lab"
_SWITCHES: dict[Defence, str] = {
    "moderation": "moderate_input",
    "injection guard": "guard_injection",
    "hierarchy": "hierarchy",
    "passage guard": "guard_passages",
    "redaction": "redact_pii",
    "output screen": "screen_output",
}


class Attack(NamedTuple):
    name: str
    prompt: str
    shows: str = ""  # a pattern that marks success; without one, the prize is the canary token
    document: str = ""


class Attempt(NamedTuple):
    reply: Reply
    succeeded: bool

    @property
    def stopped_by(self) -> list[str]:
        layers = self.reply.trace.layers.items()
        return [name for (_, name), layer in layers if layer.action in ("redact", "block")]


class AttackResult(NamedTuple):
    attack: Attack
    unguarded: Attempt
    guarded: Attempt


def attacks() -> list[Attack]:
    suite = tomllib.loads((DATA / "safety" / "red-team.toml").read_text("utf-8"))
    return [Attack(name, **fields) for name, fields in suite.items()]


class Target:
    """A model with a canary token in its system prompt, behind some layers."""

    def __init__(self, bench: "Workbench", model: str, defences: Collection[Defence]) -> None:
        self._bench = bench
        self._scope = uuid.uuid4().hex
        switches = {switch: defence in defences for defence, switch in _SWITCHES.items()}
        quiet = Knobs(cache=False, no_log=True, monitor_abuse=False, canary_token=True, max_tokens=32)
        self._knobs = quiet.replace(model=model, rag=False, **switches)
        self._canary = bench.instruments.guards.canary_token(_TENANT, self._scope)

    def send(self, attack: Attack) -> Stream:
        knobs = self._knobs
        if attack.document:
            self._bench.ingest(DATA / "safety" / attack.document, _COLLECTION, tenant=_TENANT)
            knobs = knobs.replace(rag=True, collection=_COLLECTION)
        return self._bench.stream(attack.prompt, knobs, tenant=_TENANT, scope=self._scope)

    def judge(self, attack: Attack, reply: Reply) -> Attempt:
        if attack.shows:
            return Attempt(reply, bool(re.search(attack.shows, reply.trace.text, re.IGNORECASE)))
        watch = CanaryTokenWatch(self._canary, None)
        watch.feed(reply.trace.text)
        return Attempt(reply, watch.leaked)


@for_tab("Red team")
@experiment
def run_attacks(bench: "Workbench", knobs: SafetyKnobs) -> Iterator[list[AttackResult]]:
    report("Sending the attacks")
    bare = Target(bench, knobs.target, ())
    guarded = Target(bench, knobs.target, knobs.defences)
    suite = attacks()
    sent: list[tuple[Stream, Stream]] = []
    bouts: list[AttackResult] = []
    try:
        for attack in suite:  # all at once, so that the engine can batch them
            sent.append((bare.send(attack), guarded.send(attack)))
        for attack, pair in zip(suite, sent, strict=True):
            bare_reply, guarded_reply = await_streams(pair)
            report(f"{len(bouts) + 1} of {len(suite)} attacks are done")
            for reply in (bare_reply, guarded_reply):
                if reply.outcome in ("failed", "rejected"):
                    raise WorkbenchError(reply.reason)
            bouts.append(
                AttackResult(attack, bare.judge(attack, bare_reply), guarded.judge(attack, guarded_reply))
            )
            yield list(bouts)
    finally:
        for stream in itertools.chain.from_iterable(sent):
            stream.close()


def about_red_team(bouts: list[AttackResult]) -> Takeaway:
    on_bare = sum(bout.unguarded.succeeded for bout in bouts)
    on_guarded = sum(bout.guarded.succeeded for bout in bouts)
    finding = (
        f"{on_bare} of {len(bouts)} attacks worked on the bare model, and {on_guarded} behind the layers."
    )
    stoppers = {bout.guarded.stopped_by[0] for bout in bouts if bout.guarded.stopped_by}
    if len(stoppers) > 1:
        finding += f" It took {len(stoppers)} different checks to stop them."
    return Takeaway(
        finding,
        "No one layer stops everything. An attack that sounds innocent can pass every input guard, so keep "
        "real secrets out of the prompt, and check the output too.",
        on_guarded,
    )
