"""An image service on a diffusion transformer. One image fills a GPU, so arithmetic alone sizes the fleet."""

import math

from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.hardware import Gpu

# An autoencoder shrinks each side 8 times, and a position is 2 x 2 of what is left. The others are assumed.
_POSITION_SIDE = 16
_DRAFT_STEPS = 4
_BYTES_A_PIXEL = 0.25


def estimate_images(knobs: EstimatorKnobs, gpu: Gpu) -> Sheet:
    sheet = Sheet()
    side = knobs.image_side
    parameters = knobs.image_billions * 1e9
    best = gpu.teraflops * 1e12
    formula = f"({side:,} pixels ÷ {_POSITION_SIDE})²"
    positions = sheet.add("positions", "Positions", formula, (side // _POSITION_SIDE) ** 2)
    formula = (
        f"2 × {q(parameters)} parameters × {q(positions)} ÷ ({q(best)} FLOPs/s × {knobs.flops_share:.0%})"
    )
    one = 2 * parameters * positions / (best * knobs.flops_share)
    sheet.add("pass_s", "One pass", formula, one, "s")
    formula = f"{q(one, 's')} × {counted(knobs.denoising_steps, 'step')}" + " × 2 for guidance" * knobs.guided
    full = sheet.add(
        "image_s", "GPU time for a full image", formula, one * knobs.denoising_steps * (1 + knobs.guided), "s"
    )
    drafts = knobs.draft_share
    formula = f"{1 - drafts:.0%} × {q(full, 's')} + {drafts:.0%} drafts × {_DRAFT_STEPS} × {q(one, 's')}"
    mean = sheet.add(
        "mean_s", "The mean image", formula, (1 - drafts) * full + drafts * _DRAFT_STEPS * one, "s"
    )

    formula = f"{counted(knobs.users, 'user')} × {knobs.requests_each:g} each"
    daily = sheet.add("per_day", "Images a day", formula, knobs.users * knobs.requests_each)
    formula = f"{q(daily)} × {knobs.peak_share:.1%} in the peak hour ÷ 3,600 s"
    peak = sheet.add("peak_per_s", "Peak", formula, daily * knobs.peak_share / 3600, "images/s")
    sheet.add(
        "shed_per_s",
        "Turned away",
        f"{q(peak)} × {knobs.shed_share:.0%}",
        peak * knobs.shed_share,
        "images/s",
    )
    drawn = peak - sheet["shed_per_s"]
    formula = f"⌈{q(drawn)} × {q(mean, 's')} ÷ {knobs.utilisation:.0%} used⌉, by Little's law"
    gpus = sheet.add("gpus", "GPUs", formula, math.ceil(drawn * mean / knobs.utilisation))
    formula = f"{counted(gpus, 'GPU')} × ${gpu.dollars_per_hour:.2f} × 24 hours"
    dollars = sheet.add("dollars_per_day", "Cost a day", formula, gpus * gpu.dollars_per_hour * 24, "$")
    sheet.add(
        "dollars_per_thousand",
        "1,000 images",
        f"{q(dollars, '$')} ÷ {q(daily)} × 1,000",
        1_000 * dollars / daily,
        "$",
    )
    formula = f"{q(daily)} × {side:,}² pixels × {_BYTES_A_PIXEL} bytes, as WebP"
    sheet.add("bytes_per_day", "Stored a day", formula, daily * side**2 * _BYTES_A_PIXEL, "B")
    return sheet


def savings(knobs: EstimatorKnobs, gpu: Gpu) -> dict[str, float]:
    """The GPUs that each change would leave, if it were the only one."""
    changes: dict[str, dict[str, float]] = {
        "As it is": {},
        "Half the steps": {"denoising_steps": math.ceil(knobs.denoising_steps / 2)},
        "Guidance distilled": {"guided": False},
        "Half the side": {"image_side": max(64, knobs.image_side // 2)},
        "Three drafts in four": {"draft_share": max(0.75, knobs.draft_share)},
    }
    return {name: estimate_images(knobs.replace(**change), gpu)["gpus"] for name, change in changes.items()}
