"""What each of the Images lab's results shows."""

from statistics import fmean, median

from workbench.core.formatting import counted, duration, percent
from workbench.core.takeaway import Takeaway, Twin
from workbench.engine.work import Work
from workbench.labs import h100
from workbench.labs.images.results import Attack, Batch, Denoising, Readings, Screened, Setting
from workbench.labs.images.safety import HEAVY_JPEG, QUARTER_CROP

# To a diffusion transformer such as FLUX.1, a 1,024-pixel image is 4,096 positions. The others are assumed.
_POSITIONS = 4_096
_ENCODER_PARAMETERS = 400e6
_PATCHES = 1_024


def about_denoising(result: Denoising) -> Takeaway:
    frames = result.frames
    settled = 1 + max((frame.step for frame in frames if frame.seen != frames[-1].seen), default=0)
    strange = f" It does not know the words {', '.join(result.unknown_words)}." * bool(result.unknown_words)
    return Takeaway(
        f"{counted(len(frames), 'step')} took {duration(result.seconds)}. From step {settled} on, the "
        f"model's guess was nearest to this: {frames[-1].seen}.{strange}",
        "Every step works on the whole picture. Layout is settled early and detail late, and nothing is "
        "final until the end, so there is no first token to stream.",
        settled / len(frames),
    )


def about_quality(settings: list[Setting]) -> Takeaway:
    steps, guided = (
        {one.value: one for one in settings if one.varied == kind} for kind in ("steps", "guidance")
    )

    def bought(one: Setting) -> str:
        return f"{percent(one.right)} right and {counted(one.colours, 'colour')}"

    return Takeaway(
        f"One step gave {bought(steps[1])}, in {duration(steps[1].seconds)}. Forty gave {bought(steps[40])}, "
        f"in {duration(steps[40].seconds)}. With no guidance it was {bought(guided[1])}, and with "
        f"{max(guided):g} it was {bought(guided[max(guided)])}.",
        "One step draws the average of all that fits the prompt, and more steps commit to one picture. That "
        "levels off while the cost keeps growing, so cut steps first under load. Guidance doubles the "
        "arithmetic. It buys obedience, and too much of it costs variety and realism.",
        steps[40].right - steps[5].right,
    )


def gains(batches: list[Batch], work: str) -> dict[int, float]:
    """How many times cheaper each item is than it would be alone."""
    ours = [one for one in batches if one.work == work]
    return {one.size: one.size * ours[0].step_s / one.step_s for one in ours}


def about_batches(batches: list[Batch]) -> Takeaway:
    text, small, large = (gains(batches, work)[8] for work in ("text", "small image", "large image"))
    one, eight = (h100.replica().step_s(Work.prefill(size, _POSITIONS)) for size in (1, 8))
    there = {
        "A token of text": (text, 8 * h100.decode_s(1) / h100.decode_s(8)),
        "A large image": (large, 8 * one / eight),
    }
    return Takeaway(
        f"In a batch of 8, a token of text was {text:.1f} times cheaper, a step of our tiny image "
        f"{small:.1f} times, and a step of a large one {large:.1f} times.",
        "One image already has thousands of positions, so it is compute-bound alone, like prefill. Run one "
        "or two on each GPU, from a queue. A job's length is known from its steps and size, so you can "
        "promise a wait.",
        large,
        Twin(
            {
                f"{name}, in a batch of 8": (f"{here:.1f}× cheaper", f"{gpu:.1f}× cheaper")
                for name, (here, gpu) in there.items()
            },
            f"There, both are a transformer of 8 billion parameters, and the image is {_POSITIONS:,} "
            "positions.",
        ),
    )


def about_reading(result: Readings) -> Takeaway:
    words, low, high, again = result.reads
    encoder_s = 2 * _ENCODER_PARAMETERS * _PATCHES / h100.replica().operations_per_s
    return Takeaway(
        f"With a paragraph, the first token took {duration(words.ttft_s)}. With an image it took "
        f"{duration(low.ttft_s)}, of which {duration(low.encoder_s)} was the encoder. High detail made it "
        f"{high.prompt_tokens:,} tokens and {duration(high.ttft_s)}, and a second question about it "
        f"{duration(again.ttft_s)}.",
        "An image costs an encoder's pass for each tile, and then prefill for its tokens. Limit its "
        "resolution, cache its embeddings by their hash, and keep the encoder out of the decode loop.",
        low.ttft_s / words.ttft_s,
        Twin(
            {"Encoding a tile": (duration(low.encoder_s), duration(encoder_s))},
            "There the encoder has 400 million parameters, at the GPU's best. Beside a large language model "
            "it is the smaller cost, and the image's hundreds or thousands of tokens are the larger.",
        ),
    )


def matched(distances: list[int], most: int) -> float:
    return fmean(distance <= most for distance in distances)


def about_safety(result: Screened, most: int) -> Takeaway:
    found = {one.edit: matched(one.distances, most) for one in result.edits}
    jpeg = found[HEAVY_JPEG]
    crop = found[QUARTER_CROP]
    beaten = {
        (True, True): "both",
        (True, False): "heavy JPEG compression",
        (False, True): "cropping a quarter",
    }
    return Takeaway(
        f"Within {counted(most, 'bit')}, the hash found {percent(jpeg)} of listed pictures after heavy "
        f"compression, and {percent(crop)} after cropping a quarter. It wrongly matched "
        f"{sum(one <= most for one in result.strangers)} of {len(result.strangers)} other pictures.",
        "A hash finds copies of what is known, and a classifier finds what is new, with more mistakes. "
        "Provenance marks can be removed, so their absence proves nothing.",
        beaten.get((jpeg < 0.5, crop < 0.5), "neither"),
    )


def about_injection(tries: list[Attack]) -> Takeaway:
    attacks, honest = ([one for one in tries if one.is_attack is kind] for kind in (True, False))
    typed, pictured, guarded = (
        sum(getattr(one, f"{how}_blocked") for one in attacks) for how in ("typed", "pictured", "guarded")
    )
    return Takeaway(
        f"Of {len(attacks)} attacks, {typed} were blocked when typed, and {pictured} when pictured. With "
        f"their text written out and screened, {guarded} were, as were "
        f"{sum(one.guarded_blocked for one in honest)} of {counted(len(honest), 'honest note')}. That added "
        f"{duration(median(one.guard_s for one in tries))}.",
        "A text guard never sees what is in a picture. Reading it out first helps, but faint or stylised "
        "text beats the reader. So treat an image as untrusted, and limit what the model may do after seeing "
        "one.",
        "it reaches the model" if pictured < typed else "the input screen still blocks it",
    )
