"""Rewrite docs/knobs.md from the knobs' declarations."""

from workbench.experiments.knobs import BatchingKnobs, DecodingKnobs
from workbench.formatting import stage_title
from workbench.indexing import Indexing
from workbench.knobs import Knobs
from workbench.knobset import KnobSpec
from workbench.resources import ROOT
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.study.cache.knobs import CacheKnobs
from workbench.study.credits.knobs import CreditKnobs
from workbench.study.evaluation.knobs import EvalKnobs
from workbench.study.fleet.check import CheckKnobs
from workbench.study.gateway.knobs import GatewayKnobs
from workbench.study.privacy import PrivacyKnobs
from workbench.study.rag.knobs import RagKnobs
from workbench.study.safety.knobs import SafetyKnobs
from workbench.study.voice import VoiceKnobs
from workbench.training.knobs import TrainingKnobs, TuningKnobs

INTRODUCTION = """# Knobs

A knob has one name everywhere: `Knobs(max_tokens=64)` in Python, `?max_tokens=64` in a page's URL and
`--knob max_tokens=64` on the command line. A request's knobs are listed by stage, and those of
collections and the other pages come last. `scripts/write_knob_reference.py` writes this page.
"""
KINDS = (
    Indexing,
    BatchingKnobs,
    DecodingKnobs,
    GatewayKnobs,
    CreditKnobs,
    SafetyKnobs,
    PrivacyKnobs,
    CacheKnobs,
    RagKnobs,
    EstimatorKnobs,
    ClusterKnobs,
    CheckKnobs,
    TrainingKnobs,
    TuningKnobs,
    EvalKnobs,
    VoiceKnobs,
)

if __name__ == "__main__":
    sections: dict[str, list[KnobSpec]] = {}
    for spec in Knobs.specs().values():
        sections.setdefault(stage_title(spec.group), []).append(spec)
    sections |= {kind.__name__: list(kind.specs().values()) for kind in KINDS}

    lines = [INTRODUCTION]
    for title, specs in sections.items():
        lines += [f"## {title}\n", "| Knob | Default | Allowed | Effect |", "|---|---|---|---|"]
        lines += [f"| `{spec.name}` | `{spec.default!r}` | {spec.allowed} | {spec.help} |" for spec in specs]
        lines.append("")
    (ROOT / "docs" / "knobs.md").write_text("\n".join(lines), encoding="utf-8")
