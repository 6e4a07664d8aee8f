"""Rewrite docs/knobs.md from the knobs' declarations."""

from workbench.agents.knobs import AgentKnobs
from workbench.core.formatting import stage_title
from workbench.core.indexing import Indexing
from workbench.core.knobs import Knobs
from workbench.core.knobset import KnobSet, KnobSpec
from workbench.core.resources import ROOT
from workbench.experiments.manifest import manifests
from workbench.safety.sandbox import SandboxKnobs
from workbench.training.knobs import TuningKnobs

INTRODUCTION = """# Knobs

A knob has one name everywhere: `Knobs(max_tokens=64)` in Python, `?max_tokens=64` in a page's URL and
`--knob max_tokens=64` on the command line. A request's knobs are listed by stage, and those of
collections and the other pages come last. `scripts/write_knob_reference.py` writes this page.
"""
KINDS: list[type[KnobSet]] = [
    Indexing,
    TuningKnobs,
    AgentKnobs,
    SandboxKnobs,
    *(kind for lab in manifests().values() for kind in lab.knob_sets),
]

if __name__ == "__main__":
    sections: dict[str, list[KnobSpec]] = {}
    for spec in Knobs.specs().values():
        sections.setdefault(stage_title(spec.group), []).append(spec)
    sections |= {kind.__name__: list(kind.specs().values()) for kind in KINDS if kind is not Knobs}

    lines = [INTRODUCTION]
    for title, specs in sections.items():
        is_requests = specs[0] is Knobs.specs().get(specs[0].name)
        columns = ["Knob", "Default", "Allowed", "Effect"]
        if is_requests:
            columns += ["In the cache key", "Through the API"]
        lines += [f"## {title}\n", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
        for spec in specs:
            name = f"`{spec.name}`"
            cells = name, f"`{spec.default!r}`", spec.allowed, spec.help, spec.cache_key.value, spec.api.value
            lines.append(f"| {' | '.join(cells[: len(columns)])} |")
        lines.append("")
    (ROOT / "docs" / "knobs.md").write_text("\n".join(lines), encoding="utf-8")
