"""The draw and deliver stages. Between them, the images are screened while they are still private."""

import random
import time

from workbench.core.conversation import estimate_tokens
from workbench.core.formatting import counted
from workbench.core.pictures import encoded
from workbench.core.trace import Decision, Evidence, Usage
from workbench.gateway.stages import drawing_usage
from workbench.pipeline.request import Grounding, Output, Request
from workbench.pipeline.stage import Stage
from workbench.workers.models import Painter
from workbench.workers.protocol import Drawing

_SHAPES_ONLY = "This model draws shapes only: one circle, square, triangle, diamond, cross or star."
_NO_GUIDANCE = "The knob guidance has no effect, because this model takes none."
_LEAST_SIDE = 256  # a model's own size is enlarged to this, which leaves a watermark room


class Draw(Stage):
    name = "draw"
    writes = ("output", "grounding")

    def __init__(self, painter: Painter, *, is_ours: bool) -> None:
        self._painter = painter
        self._note = _SHAPES_ONLY if is_ours else ""

    def run(self, request: Request) -> Decision:
        knobs = request.knobs
        canvas = request.options.canvas
        self.wait_for(self._painter, request)
        request.grounding = Grounding(self._note)
        first = random.getrandbits(32) if knobs.seed is None else knobs.seed
        seeds = [(first + n) % 2**63 for n in range(canvas.images)]
        # Each model is tuned for a guidance of its own: 7.5 for Stable Diffusion, and 3.5 for FLUX.
        guidance = knobs.guidance if "guidance" in knobs.model_fields_set else None
        asked = Drawing(request.question, seeds, knobs.image_steps, guidance, canvas.size)
        read = Usage(estimate_tokens(request.messages))
        began = time.perf_counter()
        for steps, drawn in enumerate(self._painter.draw(asked), start=1):
            # A request that is stopped pays for the steps that it had.
            done = knobs.image_steps if drawn else min(steps, knobs.image_steps)
            request.output = Output(
                results=drawn.images if drawn else (), usage=read + drawing_usage(done, canvas.images)
            )
        assert drawn  # the last thing that the painter yields
        if drawn.warning:
            request.grounding = request.grounding.noting(drawn.warning)
        if guidance and drawn.guidance is None:
            request.grounding = request.grounding.noting(_NO_GUIDANCE)
        evidence: Evidence = {
            "Model": str(self._painter.ready().facts),
            "Seed": str(first),
            "Guidance": "none" if drawn.guidance is None else float(drawn.guidance),
        }
        if drawn.unsafe:
            return Decision(
                "blocked", "The image model's own checker stopped the image.", evidence, "blocked"
            )
        return Decision(
            counted(canvas.images, "image"),
            f"It went from noise to a picture in {counted(knobs.image_steps, 'step')}.",
            evidence,
            phases={"denoise": time.perf_counter() - began},
        )


class Deliver(Stage):
    name = "deliver"
    writes = ("output",)

    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def run(self, request: Request) -> Decision:
        from PIL import Image, ImageOps

        from workbench.images.provenance import marked

        canvas = request.options.canvas
        pictures = []
        for image in request.output.results:
            scale = max(1, _LEAST_SIDE // min(image.size))
            size = canvas.size or (image.width * scale, image.height * scale)
            image = ImageOps.pad(image.convert("RGB"), size, Image.Resampling.BICUBIC, image.getpixel((0, 0)))
            if request.knobs.mark_provenance:
                pictures.append(marked(image, self._secret, request.id, canvas.format, canvas.quality))
            else:
                pictures.append(encoded(image, canvas.format, quality=canvas.quality))
        request.output = request.output._replace(results=pictures, finish_reason="stop")
        if request.knobs.mark_provenance:
            return Decision("marked", "Each image has a signed manifest, and a watermark in its pixels.")
        return Decision("unmarked", "Nothing in the images says that they were generated.")
