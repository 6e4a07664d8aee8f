"""Links into the pages with their knobs set, such as "batching?rate=20", and checks on what is linked."""

import functools
from typing import NamedTuple
from urllib.parse import parse_qs

from workbench.core.articles import handbook_articles
from workbench.core.errors import InvalidInput
from workbench.core.knobset import KnobSet
from workbench.core.resources import NOTEBOOKS, ROOT
from workbench.experiments.manifest import Manifest, Tab, manifests

OF_EVERY_PAGE = ("lab", "projector", "predict")


class LinkedTab(NamedTuple):
    page: str
    title: str
    knobs: KnobSet

    @property
    def lab(self) -> Manifest:
        return manifests()[self.page]

    @property
    def tab(self) -> Tab:
        return self.lab.tabs[self.title]


@functools.lru_cache(maxsize=256)  # every lab's footer looks through all the lessons' links
def linked_tab(link: str) -> LinkedTab:
    """The tab that a link opens, with its knobs, for drawing it inside another page."""
    page, _, query = check_link(link).partition("?")
    lab = manifests()[page]
    given = parse_qs(query)
    title = given.get("lab", [next(iter(lab.tabs), "")])[-1]
    if not lab.tabs.get(title, Tab()).view:
        able = ", ".join(name for name, tab in lab.tabs.items() if tab.view) or "none"
        raise InvalidInput(f"That tab cannot be embedded. Of {lab.title}'s tabs, these can: {able}")
    kind = lab.knob_sets[0]
    values = {name: texts if len(texts) > 1 else texts[0] for name, texts in given.items()}
    return LinkedTab(page, title, kind(**{name: values[name] for name in values if name in kind.specs()}))


def check_link(link: str) -> str:
    page, _, query = link.partition("?")
    lab = manifests().get(page)
    if lab is None:
        raise InvalidInput(f"There is no page {page!r}. The pages are {', '.join(manifests())}")
    given = parse_qs(query)
    kinds = lab.knob_sets or [KnobSet]
    for parameter, values in given.items():
        if parameter == "lab" and values[-1] not in lab.tabs:
            raise InvalidInput(f"{lab.title} has no tab {values[-1]!r}. Its tabs are {', '.join(lab.tabs)}")
        if parameter not in (*lab.link_parameters, *OF_EVERY_PAGE):
            name = parameter.removeprefix("b_")
            kind = next((kind for kind in kinds if name in kind.specs()), kinds[0])
            kind(**{name: values if len(values) > 1 else values[0]})
    if "article" in given and given["article"][0] not in handbook_articles():
        raise InvalidInput(f"The handbook has no article {given['article'][0]!r}")
    return link


def check_manifest(lab: Manifest) -> None:
    """All that it names is there, and no other lab has taken one of its names."""
    others = [other for other in manifests().values() if other.folder != lab.folder]
    files = [ROOT / "pages" / f"{lab.folder.name}.py"]
    files += [NOTEBOOKS / name for name in lab.notebooks]
    faults = [f"there is no file {path}" for path in files if not path.exists()]
    faults += [f"there is no article {name!r}" for name in lab.articles if name not in handbook_articles()]
    for name in (*lab.recordings, *lab.exercises):
        faults += [f"{o.title} has {name!r} too" for o in others if name in (*o.recordings, *o.exercises)]
    recipes = (one for recipe in lab.recordings.values() for one in (recipe.run, recipe.item))
    views = (tab.view for tab in lab.tabs.values() if tab.view)
    for reference in (*lab.knobs, *lab.exercises.values(), *lab.hooks.values(), *recipes, *views):
        try:
            lab.resolve(reference)
        except (ImportError, AttributeError, ValueError) as error:
            faults.append(f"{reference} cannot be found ({error})")
    if not faults:
        specs = [spec for kind in lab.knob_sets for spec in kind.specs().values()]
        known = {name for spec in specs for name in ("*", spec.name, spec.group)}
        named = (name for tab in lab.tabs.values() for name in (*tab.knobs, *tab.more))
        faults += [f"there is no knob or group {name!r}" for name in named if name not in known]
    if faults:
        raise InvalidInput(f"{lab.folder / 'manifest.toml'} needs fixing: {'; '.join(faults)}.")
