"""An image service on a diffusion transformer. One image fills a GPU, so arithmetic alone sizes the fleet.

The model starts from noise and removes a little of it in each step. A step passes every position of the
image through the model at once, and a 1,024-pixel square has 4,096 positions. So each step is like the
prefill of a long prompt: it is compute-bound, and a batch makes it hardly any cheaper. No KV cache is kept.

    one pass   = 2 * parameters * positions / FLOPs per second achieved
    one image  = one pass * steps, and twice that with classifier-free guidance, which runs each step both
                 with the prompt and without it
    GPUs       = peak images per second * seconds per image / utilisation, by Little's law
"""

import math

from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.core.knobset import already_told
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.sim.estimator.printing import given, per_hour, precisely, round_up, share
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.hardware import Gpu

# An autoencoder shrinks each side 8 times, and a position is 2 x 2 of what is left. The others are assumed.
_POSITION_SIDE = 16
_DRAFT_STEPS = 4
_BYTES_PER_PIXEL = 0.25


def estimate_images(knobs: EstimatorKnobs, gpu: Gpu) -> Sheet:
    knobs.notice_ignored(*knobs.unused_by("images"))
    sheet = Sheet()
    _one_image(sheet, knobs, gpu)
    _fleet(sheet, knobs)
    _costs(sheet, knobs, gpu)
    return sheet


def _one_image(sheet: Sheet, knobs: EstimatorKnobs, gpu: Gpu) -> None:
    side = knobs.image_side
    formula = f"⌊{side:,} pixels ÷ {_POSITION_SIDE}⌋²"
    positions = sheet.add("positions", "Patches, each like one token", formula, (side // _POSITION_SIDE) ** 2)

    parameters = knobs.image_billions * 1e9
    peak_flops = gpu.teraflops * 1e12
    pass_s = 2 * parameters * positions / (peak_flops * knobs.flops_share)
    achieved = f"{q(peak_flops)} FLOPs/s × {share(knobs.flops_share)}"
    formula = f"2 × {q(parameters)} parameters × {q(positions)} ÷ ({achieved})"
    sheet.add("pass_s", "One pass", formula, pass_s, "s")

    image_s = pass_s * knobs.denoising_steps
    formula = f"{q(pass_s, 's')} × {counted(knobs.denoising_steps, 'step')}"
    if knobs.guided:
        image_s *= 2
        formula += " × 2 for guidance"
    sheet.add("image_s", "GPU time for a full image", formula, image_s, "s")

    drafts = knobs.draft_share
    mean_s = (1 - drafts) * image_s + drafts * _DRAFT_STEPS * pass_s
    of_drafts = f"{share(drafts)} drafts × {_DRAFT_STEPS} × {q(pass_s, 's')}"
    sheet.add(
        "mean_s",
        "GPU time for the average image",
        f"{share(1 - drafts)} × {q(image_s, 's')} + {of_drafts}",
        mean_s,
        "s",
    )


def _fleet(sheet: Sheet, knobs: EstimatorKnobs) -> None:
    formula = f"{counted(knobs.users, 'user')} × {given(knobs.requests_each)} each"
    daily = sheet.add("per_day", "Images per day", formula, knobs.users * knobs.requests_each, is_daily=True)
    formula = f"{q(daily)} × {share(knobs.peak_share)} in the peak hour ÷ 3,600 s"
    peak = sheet.add("peak_per_s", "Peak", formula, daily * knobs.peak_share / 3600, "images/s")
    formula = f"{q(peak)} × {share(knobs.shed_share)}"
    shed = sheet.add("shed_per_s", "Turned away", formula, peak * knobs.shed_share, "images/s")

    drawn = peak - shed
    mean_s = sheet["mean_s"]

    def needed(rate: float, seconds: float) -> int:
        return round_up(rate * seconds / knobs.utilisation)

    rate, seconds = precisely(needed, (drawn, ""), (mean_s, "s"))
    formula = f"⌈{rate} × {seconds} ÷ {share(knobs.utilisation)} used⌉, by Little's law"
    sheet.add("gpus", "GPUs", formula, needed(drawn, mean_s), counts_gpus=True)


def _costs(sheet: Sheet, knobs: EstimatorKnobs, gpu: Gpu) -> None:
    gpus = sheet["gpus"]
    daily = sheet["per_day"]
    dollars = gpus * gpu.dollars_per_hour * 24
    formula = f"{counted(gpus, 'GPU')} × {per_hour(gpu.dollars_per_hour)} × 24 hours"
    sheet.add("dollars_per_day", "Cost per day", formula, dollars, "$", is_daily=True)
    formula = f"{q(dollars, '$')} ÷ {q(daily)} × 1,000"
    sheet.add("dollars_per_thousand", "Cost per 1,000 images", formula, 1_000 * dollars / daily, "$")

    side = knobs.image_side
    formula = f"{q(daily)} × {side:,}² pixels × {_BYTES_PER_PIXEL} bytes, as WebP"
    sheet.add(
        "bytes_per_day", "Stored per day", formula, daily * side**2 * _BYTES_PER_PIXEL, "B", is_daily=True
    )


@already_told()
def savings(knobs: EstimatorKnobs, gpu: Gpu) -> dict[str, float]:
    """The GPUs that each change would leave, if it were the only one."""
    changes: dict[str, dict[str, float]] = {
        "As it is": {},
        "Half the steps": {"denoising_steps": math.ceil(knobs.denoising_steps / 2)},
        "One pass per step": {"guided": False},
        "Half the side": {"image_side": max(64, knobs.image_side // 2)},
        "Three drafts in four": {"draft_share": max(0.75, knobs.draft_share)},
    }
    return {name: estimate_images(knobs.replace(**change), gpu)["gpus"] for name, change in changes.items()}
