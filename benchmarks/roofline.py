"""The estimator beside published throughput, and the fit of its losses: python benchmarks/roofline.py"""

import numpy as np
from scipy.optimize import least_squares

from workbench.core.resources import DATA
from workbench.sim.estimator.published import Published, beside_published
from workbench.sim.hardware import current_hardware
from workbench.sim.roofline import Losses

HARDWARE = current_hardware(DATA)
# No kernel reads at the peak.
_MOST = Losses(*[1.0] * 10)._replace(memory_share=0.9, score_operations=1e6, routing_bytes=1e3)


def fit(left_out: str = "") -> Losses:
    """Results on one GPU depend least on a server's settings, so they count most. Wild misses count less."""

    def errors(logs: np.ndarray) -> list[float]:
        rows = [
            row for row in beside_published(HARDWARE, Losses(*np.exp(logs))) if row.knobs.model != left_out
        ]
        return [np.log1p(row.error) / (1 if row.kind == "one GPU" else 1.6) for row in rows]

    start = np.log(Losses()) - 0.01
    bounds = (-np.inf, np.log(_MOST))
    return Losses(
        *np.exp(least_squares(errors, start, bounds=bounds, loss="soft_l1", f_scale=0.1).x).tolist()
    )


def report(name: str, rows: list[Published]) -> None:
    for title in ("one GPU", "several GPUs", "experts or fp4"):
        group = [row for row in rows if row.kind == title]
        errors = [abs(row.error) for row in group]
        print(
            f"{name:12} {title:13} {sum(row.within_target for row in group)} of {len(group)} within target, "
            f"median error {np.median(errors):.1%}, worst {max(errors):.0%}"
        )


if __name__ == "__main__":
    shipped = beside_published(HARDWARE)
    print("Best fit:", fit())
    report("shipped", shipped)
    unseen = [
        row
        for model in sorted({row.knobs.model for row in shipped})
        for row in beside_published(HARDWARE, fit(left_out=model))
        if row.knobs.model == model
    ]
    report("model unseen", unseen)
    for model in sorted({row.knobs.model for row in unseen if row.kind == "experts or fp4"}):
        print(
            f"{model} unseen:",
            *(f"{r.error:+.0%}" for r in unseen if r.kind == "experts or fp4" and r.knobs.model == model),
        )
    for row in shipped:
        if not row.within_target:
            shown = ("model", "gpu", "gpus", "precision", "batch", "input", "output")
            print(f"Missed by {row.error:+.0%}: {row.knobs.describe(shown)}")
