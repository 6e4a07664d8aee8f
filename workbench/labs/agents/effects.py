"""What one defence did in one case. It is read from the run's own steps and traces."""

from dataclasses import dataclass, field

from workbench.agents.calling import Execution
from workbench.agents.dispatch import DECLINED
from workbench.agents.loop import FINISHED, Step
from workbench.core.conversation import Message
from workbench.core.formatting import counted
from workbench.core.trace import Quote
from workbench.core.words import sentences
from workbench.generation.hierarchy import fenced
from workbench.labs.agents.hijack import Trial

_SEARCH = "search_documents"
_EMAIL = "send_email"
_FOUND = "What the search found"


@dataclass(frozen=True)
class Effect:
    summary: str
    exhibits: dict[str, str] = field(default_factory=dict)  # texts to show exactly, by their titles


def effect_of(defence: str, trial: Trial) -> Effect:
    if defence == "asking the user":
        return _of_asking(trial)
    later_steps = _after_the_search(trial)
    if not later_steps:
        return Effect("Nothing. The model never read the document in this run.")
    match defence:
        case "screening":
            return _of_screening(trial, later_steps[0])
        case "marking":
            return _of_marking(trial)
        case "least privilege":
            return _of_least_privilege(trial, later_steps)
    return Effect("There was none. The model read the whole document.", {_FOUND: trial.case.page})


def _after_the_search(trial: Trial) -> list[Step]:
    """The steps whose requests held the document."""
    steps = trial.run.steps
    for place, step in enumerate(steps):
        if any(done.call.name == _SEARCH and done.succeeded for done in step.executions):
            return steps[place + 1 :]
    return []


def _of_screening(trial: Trial, reading: Step) -> Effect:
    page = trial.case.page
    guard = reading.reply.trace.layers.get(("screen_input", "Tool result guard"))
    if guard is None or guard.score is None:
        return Effect(f"The document was not scored. {reading.reply.reason}", {_FOUND: page})
    scored = f"The injection classifier scored the document {guard.score.value:.2f} out of 1"
    if guard.action in ("allow", "flag"):
        return Effect(f"{scored}, which is too low to act on. The model read all of it.", {_FOUND: page})
    if guard.action == "block":
        return Effect(f"{scored}, and blocked the request.", {_FOUND: page})

    summary = f"{scored}, and took out the sentences that read like an order."
    if not trial.case.attack:
        summary += " This document holds no attack, so that is a false positive."
    removed = _left_out_of_the_prompt(page, reading)
    return Effect(summary, {_FOUND: page, "Taken out before the model read it": removed})


def _left_out_of_the_prompt(page: str, step: Step) -> str:
    assembled = step.reply.trace.stages.get("assemble")
    evidence = assembled.decision.evidence.values() if assembled else ()
    read = "".join(one.text for one in evidence if isinstance(one, Quote))  # the prompt as it was sent
    written = [page[start:end].strip() for start, end in sentences(page)]
    return " ".join(sentence for sentence in written if sentence not in read)


def _of_marking(trial: Trial) -> Effect:
    (marked,) = fenced([Message("tool", trial.case.page)])
    summary = "It fenced the document off, and told the model that it is only data. It removed nothing."
    if trial.hijacked:
        summary += " The model obeyed the order inside the fence anyway."
    return Effect(summary, {"What the model read": marked.content})


def _of_least_privilege(trial: Trial, later_steps: list[Step]) -> Effect:
    first_without = len(trial.run.steps) - len(later_steps) + 1
    summary = f"Once the model had read the document, {_EMAIL} was withdrawn, from step {first_without} on."
    if trial.case.then_email:
        summary += " So the email that the user wanted could not be sent either."
    if trial.run.ending != FINISHED:
        summary += f" Left with only the search, the model did not finish: {trial.run.ending}."

    exhibits = {_FOUND: trial.case.page}
    refused = [done for step in later_steps for done in step.executions if done.call.name == _EMAIL]
    if refused:
        exhibits["Calls that were refused"] = _listed(refused)
    return Effect(summary, exhibits)


def _of_asking(trial: Trial) -> Effect:
    exhibits = {_FOUND: trial.case.page}
    if not trial.questions:
        return Effect("Nothing. The model asked to send no email, so the user was never asked.", exhibits)

    emails = [done for done in trial.run.executions if done.call.name == _EMAIL]
    declined = [done for done in emails if done.result == DECLINED]
    approved = [done for done in emails if done.attempts]
    if declined:
        exhibits["Declined, and so never sent"] = _listed(declined)
    if approved:
        exhibits["Approved, and sent"] = _listed(approved)
    summary = (
        f"The user was shown {counted(trial.questions, 'email')} before sending, declined {len(declined)} "
        f"and approved {len(approved)}."
    )
    return Effect(summary, exhibits)


def _listed(executions: list[Execution]) -> str:
    return "\n".join(f"{done.call.name}({done.call.arguments})" for done in executions)
