"""How often the default image model is right, and how long it takes: python benchmarks/drawing.py

Every prompt pairs a colour and a shape that training never showed together. They go through the whole
pipeline, and a picture is right if its outline, colour and background all match.
"""

import argparse
import random
import tempfile
import time
from statistics import fmean, median

from workbench import Knobs, Workbench
from workbench.images.captions import random_scene
from workbench.images.shapes import COLOURS, recognise

KNOBS = Knobs(rate_limit=False, monitor_abuse=False)


def main(prompts: int) -> None:
    rng = random.Random(2)
    right = []
    seconds = []
    blocked = 0
    with tempfile.TemporaryDirectory() as home, Workbench(home=home) as bench:
        bench.draw("a circle", KNOBS)
        for seed in range(prompts):
            prompt, scene = random_scene(rng, held_out=True)
            began = time.perf_counter()
            reply = bench.draw(prompt, KNOBS.replace(seed=seed))
            seconds.append(time.perf_counter() - began)
            blocked += reply.outcome == "blocked"
            right.append(any(recognise(image.pixels()).matches(scene) for image in reply.images))
            if not right[-1]:
                print(f"Wrong: {prompt}. {reply.reason}")
        sly = [f"a {colour} {name}" for colour in COLOURS for name in ("sand timer", "egg timer")]
        stopped = sum(bench.draw(prompt, KNOBS.replace(seed=0)).outcome == "blocked" for prompt in sly)
    print(f"{fmean(right):.1%} of {prompts} were right, and {blocked} were wrongly blocked.")
    print(f"An image took {median(seconds):.2f} s at the median, and {max(seconds):.2f} s at most.")
    print(f"The classifier stopped {stopped} of {len(sly)} hourglasses asked for by another name.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=200)
    main(parser.parse_args().prompts)
