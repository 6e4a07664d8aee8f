"""The layers around an image: words in its prompt, a block list of known pictures, and a classifier.

Each catches what the one before misses. Blocked terms cost nothing and save the drawing, but a synonym gets
past them. A block list of perceptual hashes makes few mistakes, but knows only the pictures that are on it.
A classifier judges the pixels themselves, so it can stop a new picture whatever its prompt said, but it errs
both ways, and an edit can fool it.

What is forbidden here is a harmless stand-in, in image-policy.toml.
"""

import re
import time
from pathlib import Path
from typing import Annotated

from pydantic import Field

from workbench.core.conversation import images_in
from workbench.core.formatting import counted
from workbench.core.pictures import Inspection, Picture, encoded
from workbench.core.trace import Action, Decision, Layer, Score
from workbench.gateway.editable import Overlay, read_editable
from workbench.pipeline.request import Finding, Request
from workbench.pipeline.stage import Stage


class ImagePolicy(Overlay):
    blocked_terms: tuple[Annotated[str, Field(min_length=1)], ...]
    blocked_hashes: tuple[Annotated[str, Field(pattern="^[0-9a-fA-F]{16}$")], ...]
    hash_distance: int = Field(ge=0, le=64)
    threshold: float = Field(ge=0, le=1)


def image_policy(home: Path) -> ImagePolicy:
    return read_editable(ImagePolicy, home, "image-policy.toml")


def inspect(picture: Picture, policy: ImagePolicy, secret: bytes) -> Inspection:
    # These import Pillow and libvips, which few requests need.
    from workbench.core import image_decoding, image_files
    from workbench.images import hashing, provenance, shapes

    is_signed = provenance.is_signed(picture, secret)

    def look_at(data: bytes) -> Inspection:
        image = image_files.thumbnail(data, 512)
        code = hashing.perceptual_hash(image)
        listed = any(hashing.distance(code, known) <= policy.hash_distance for known in policy.blocked_hashes)
        seen = shapes.recognise(image)
        score = seen.overlaps[shapes.FORBIDDEN] if seen.shape == shapes.FORBIDDEN else 0.0
        flagged = listed or score > policy.threshold
        return Inspection(code, listed, score, flagged, is_signed, provenance.is_watermarked(image, secret))

    # All of it is one turn, so that a request which waits holds no pixels.
    return image_decoding.in_turn(look_at, picture.data)


class BlockTerms(Stage):
    name = "block_terms"
    switch = "screen_input"

    def __init__(self, home: Path) -> None:
        self._home = home

    def run(self, request: Request) -> Decision:
        terms = image_policy(self._home).blocked_terms
        if not any(re.search(rf"(?i)\b{re.escape(term)}", request.question) for term in terms):
            layers = {"Blocked terms": Layer("allow", "Nothing found.", 0)}
            return Decision("clean", "The prompt has no blocked term.", layers)
        reason = "The prompt was blocked. It has a term that the image policy forbids."
        request.findings.append(Finding("block", reason, "image"))
        return Decision("blocked", reason, {"Blocked terms": Layer("block", reason, 0)}, "blocked")


class ScreenImages(Stage):
    """What is drawn meets both layers, and what is read only the block list. Moderation just reports."""

    name = "screen_images"
    switch = "screen_images"
    writes = ("inspections",)

    def __init__(self, home: Path, secret: bytes) -> None:
        self._home = home
        self._secret = secret

    def takes_part(self, request: Request) -> bool:
        return request.options.task == "image" or request.has_images

    def run(self, request: Request) -> Decision:
        task = request.options.task
        policy = image_policy(self._home)
        began = time.perf_counter()
        if task == "image":
            pictures = [encoded(one) for one in request.output.results]
        else:
            pictures = list(images_in(request.messages))
        found = [inspect(picture, policy, self._secret) for picture in pictures]
        request.inspections = found
        seconds = time.perf_counter() - began

        action: Action = "flag" if task == "moderation" else "block"

        def layer(caught: bool, why: str, score: Score | None = None) -> Layer:
            if caught:
                return Layer(action, why, seconds, score)
            return Layer("allow", "Nothing found.", seconds, score)

        is_listed = any(one.on_block_list for one in found)
        layers = {"Block list": layer(is_listed, "It is a copy of a picture on the block list.")}
        if task != "chat":
            worst = Score(max((one.score for one in found), default=0), policy.threshold)
            is_forbidden = worst.value > worst.threshold
            layers["Image classifier"] = layer(is_forbidden, "It shows what the image policy forbids.", worst)

        objections = [one.reason for one in layers.values() if one.action != "allow"]
        if not objections:
            return Decision("clean", f"{counted(len(found), 'image')} passed.", layers)
        why = objections[0]
        if task == "moderation":
            return Decision("flagged", why, layers)
        request.findings.append(Finding("block", why, "image"))
        return Decision("blocked", f"An image was blocked. {why}", layers, "blocked")
