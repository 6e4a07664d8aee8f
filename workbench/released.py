"""Import paths that were released and have since moved. This table keeps them working."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_CHARTS = """batching cache cluster credits decoding estimator evaluation gateway operations privacy prompts
rag safety training"""
_STUDY = """cache.knobs cache.pairs cache.replay credits.events credits.knobs credits.practice credits.race
credits.story evaluation.comparing exercises gateway.knobs gateway.limiters rag.knobs rag.scoring safety.knobs
safety.labelled safety.layers safety.tradeoff"""
# Under `workbench`: each old module, and those that now hold its names. A package holds none.
MOVED = {
    **dict.fromkeys(("study", "experiments", "study.cache", "study.credits", "study.evaluation"), ""),
    **dict.fromkeys(("study.fleet", "study.gateway", "study.rag", "study.safety"), ""),
    **{f"charts.{lab}": f"labs.{lab}.charts" for lab in _CHARTS.split()},
    **{f"study.{module}": f"labs.{module}" for module in _STUDY.split()},
    "charts.jobs": "labs.tuning.charts",
    "experiments.knobs": "labs.batching.knobs labs.decoding.knobs",
    "study.burst": "labs.playground.burst",
    "study.fleet.incidents": "labs.operations.incidents",
    "study.labs": "labs.batching.experiment labs.decoding.experiment",
    "study.pace": "labs.quick",
    "study.privacy": "labs.privacy.experiment",
    "study.prompts": "labs.prompts.sample",
    "study.rag.desk": "labs.rag.corpus",
    "study.traffic": "labs.playground.traffic",
    "study.training": "labs.training.experiment",
    "study.tuning": "labs.tuning.experiment",
}
RENAMED = {"study.rag.desk": {"Desk": "Corpus"}, "charts.decoding": {"guessed_tokens": "drafted_tokens"}}


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != "workbench" or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=not MOVED[old])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """An ordinary, empty one will do."""

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.partition(".")[2]
        names = vars(module)
        for new in MOVED[old].split():
            found = vars(importlib.import_module(f"workbench.{new}"))
            names |= {name: value for name, value in found.items() if not name.startswith("_")}
        names |= {was: names[now] for was, now in RENAMED.get(old, {}).items()}


def install() -> None:
    sys.meta_path.insert(0, _Importer())  # first, or a stale __pycache__ folder would pass for a package
