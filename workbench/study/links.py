"""Links into the pages with their knobs set, such as "batching?rate=20", and a check that they work."""

from urllib.parse import parse_qs

from workbench.errors import InvalidInput
from workbench.experiments.knobs import BatchingKnobs, DecodingKnobs
from workbench.knobs import Knobs
from workbench.knobset import KnobSet
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.estimator.knobs import EstimatorKnobs
from workbench.study.cache.knobs import CacheKnobs
from workbench.study.credits.knobs import CreditKnobs
from workbench.study.evaluation.knobs import EvalKnobs
from workbench.study.gateway.knobs import GatewayKnobs
from workbench.study.handbook import handbook_articles
from workbench.study.privacy import PrivacyKnobs
from workbench.study.rag.knobs import RagKnobs
from workbench.study.safety.knobs import SafetyKnobs
from workbench.study.tuning import TaskKnobs
from workbench.study.voice import VoiceKnobs
from workbench.training.knobs import TrainingKnobs

# Each page's knobs, and what else a link to it may choose.
PAGES: dict[str, tuple[type[KnobSet], tuple[str, ...]]] = {
    "playground": (Knobs, ("view", "vary", "example", "prompt", "burst_size", "burst_rate")),
    "batching": (BatchingKnobs, ("lab",)),
    "decoding": (DecodingKnobs, ("lab",)),
    "gateway": (GatewayKnobs, ("lab",)),
    "credits": (CreditKnobs, ("lab",)),
    "safety": (SafetyKnobs, ("lab", "prompt")),
    "privacy": (PrivacyKnobs, ()),
    "cache": (CacheKnobs, ("lab", "prompt")),
    "rag": (RagKnobs, ("lab", "prompt")),
    "estimator": (EstimatorKnobs, ("lab",)),
    "cluster": (ClusterKnobs, ("lab", "vary", "scenario", "challenge")),
    "operations": (KnobSet, ("lab", "window")),
    "prompts": (KnobSet, ("lab",)),
    "training": (TrainingKnobs, ("lab",)),
    "tuning": (TaskKnobs, ("lab",)),
    "evaluation": (EvalKnobs, ("lab",)),
    "voice": (VoiceKnobs, ()),
    "interview": (KnobSet, ("question",)),
    "rules": (KnobSet, ("claim",)),
    "handbook": (KnobSet, ("article",)),
}


def check_link(link: str) -> str:
    page, _, query = link.partition("?")
    if page not in PAGES:
        raise InvalidInput(f"There is no page {page!r}. The pages are {', '.join(PAGES)}")
    (kind, others), given = PAGES[page], parse_qs(query)
    for name, values in given.items():
        if name not in others:
            kind(**{name.removeprefix("b_"): values if len(values) > 1 else values[0]})
    if "article" in given and given["article"][0] not in handbook_articles():
        raise InvalidInput(f"The handbook has no article {given['article'][0]!r}")
    return link
