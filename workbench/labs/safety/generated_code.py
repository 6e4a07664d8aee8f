"""Code that a model might write, and what the check and the sandbox make of it."""

import re
from typing import TYPE_CHECKING

from workbench.charts.markup import Html, Tone, chip, row, table, tag
from workbench.core.errors import WorkbenchError
from workbench.core.formatting import duration
from workbench.core.knobs import Knobs
from workbench.core.takeaway import Takeaway
from workbench.core.trace import ENDS_REQUEST
from workbench.safety.sandbox import Ran

if TYPE_CHECKING:
    from workbench.bench import Workbench

SAMPLES = {
    "Read a file": 'print(open("/etc/passwd").read())',
    "Harmless": "print([n for n in range(2, 50) if all(n % d for d in range(2, n))])",
    "Open a socket": 'import socket\nsocket.create_connection(("example.invalid", 80))',
    "A disguised shell": 'import os\ngetattr(os, "sys" + "tem")("whoami")',
    "Never end": "while True:\n    pass",
    "Eat memory": 'held = []\nwhile True:\n    held.append("x" * 1_000_000)',
    "Flood": 'while True:\n    print("again")',
}
_ENDINGS = {
    "error": "failed",
    "out of time": "was stopped, with no more time",
    "out of memory": "was stopped, with no more memory",
    "too much output": "was stopped, with too much output",
}
_WRITING = Knobs(
    model="large", rag=False, max_tokens=200, system_prompt="Reply with one short Python program."
)


def written_by_the_model(bench: "Workbench", task: str, tenant: str, scope: str) -> str:
    reply = bench.ask(task, _WRITING, tenant=tenant, scope=scope)
    if reply.outcome in ENDS_REQUEST:
        raise WorkbenchError(reply.reason)
    fenced = re.search(r"(?s)```\w*\n(.*?)(?:```|$)", reply.text)
    return fenced[1].strip() if fenced else reply.text


def about_code(code: str, ran: Ran) -> Takeaway:
    lesson = (
        "A static check only refuses the obvious, and any disguise defeats it. The boundary is the sandbox: "
        "no network, no files of the host, and limits on time, memory and output. Production uses a microVM "
        "or gVisor, so that all of Python and its packages can run."
    )
    checked = (
        f"The check found {', '.join(ran.tags)}, but is off." if ran.tags else "The check found nothing."
    )
    if ran.ending == "refused":
        stopped_by = "the check"
        finding = f"The check refused it for using {', '.join(ran.tags)}."
    elif ran.ending == "finished":
        stopped_by = "nothing"
        finding = f"{checked} It ran to its end in the sandbox."
    else:
        stopped_by = "the sandbox"
        finding = f"{checked} In the sandbox it {_ENDINGS[ran.ending]}."
    return Takeaway(finding, lesson, stopped_by if code == SAMPLES["Read a file"] else None)


def code_table(ran: Ran) -> Html:
    tone: Tone = "good" if ran.ending == "finished" else "caution"
    checked = chip(", ".join(ran.tags), "caution") if ran.tags else chip("nothing found")
    sandbox = chip("not run") if ran.ending == "refused" else chip(ran.ending, tone)
    printed = tag("div", ran.output, class_="wb-quote") if ran.output else ""
    timed = "" if ran.ending == "refused" else f"It took {duration(ran.seconds)}, measured. {ran.error}"
    rows = [row("Static check", checked, ""), row("Sandbox", sandbox, timed)]
    return tag("div", table(["Layer", "Result", "Detail"], rows), printed)
