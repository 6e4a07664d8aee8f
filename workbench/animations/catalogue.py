"""Find a picture by its name. No list is kept: a picture is a module in pictures/, or a story's file."""

import functools
import importlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from workbench.animations.animation import Animation
from workbench.animations.picture import AnyPicture, ModelPicture, Picture
from workbench.animations.story import STORIES, read_story
from workbench.core.errors import InvalidInput
from workbench.core.knobset import KnobSet
from workbench.experiments.recordings import read_recording
from workbench.settings import Settings

if TYPE_CHECKING:
    from workbench.bench import Workbench


def animation(link: str, bench: "Workbench | None" = None, /, **knobs: Any) -> Animation:
    """A moving picture, which plays when it is the last line of a notebook's cell.

    `animation("batching", slots=4)`. One that is drawn from a model plays a recorded run, unless it is given
    a workbench: `animation("generation", bench, text="Once upon a")`.
    """
    picture, linked = linked_picture(link)
    chosen = linked.replace(**knobs)
    chosen.notice_ignored()
    if isinstance(picture, Picture):
        return picture.animate(chosen)
    if bench is not None:
        return picture.animate(picture.run(bench, chosen).result(), chosen)
    if not picture.is_recorded(chosen):
        raise InvalidInput(f"To change {' or '.join(picture.run_knobs)}, pass a Workbench after the name.")
    return recorded_animation(picture, chosen)


def recorded_animation(picture: ModelPicture[Any, Any], knobs: KnobSet) -> Animation:
    """The knobs that only redraw still act on it."""
    recording = read_recording(Settings().home, picture.recording)
    defaults = picture.knobs()
    as_recorded = knobs.replace(**{name: getattr(defaults, name) for name in picture.run_knobs})
    played = picture.animate(recording.result, as_recorded)
    return replace(played, basis=f"{played.basis} Recorded on {recording.hardware}.")


def linked_picture(link: str) -> tuple[AnyPicture, KnobSet]:
    """The picture that a link such as "memory?gpus=4" names, and its knobs."""
    name, _, query = link.partition("?")
    picture = _picture(name.strip().lower())
    return picture, picture.knobs(**dict(parse_qsl(query)))


@functools.cache
def picture_names() -> list[str]:
    return sorted([*_modules(), *(path.stem for path in STORIES.glob("*.toml"))])


@functools.cache
def _picture(name: str) -> AnyPicture:
    if name not in picture_names():
        raise InvalidInput(f"There is no picture {name!r}. The pictures are {', '.join(picture_names())}.")
    if name in _modules():
        picture: AnyPicture = importlib.import_module(_modules()[name]).PICTURE
        return picture
    story = read_story(STORIES / f"{name}.toml")
    return Picture(KnobSet, (), lambda _: story.animation())


def _modules() -> dict[str, str]:
    """A module is a picture if a script lies beside it."""
    scripts = (Path(__file__).parent / "pictures").glob("*.js")
    return {path.stem.replace("_", "-"): f"{__package__}.pictures.{path.stem}" for path in scripts}
