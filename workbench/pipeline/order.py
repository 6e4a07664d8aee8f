"""The stages of every task, in order. Cheap refusals come first, and the model comes as late as it can."""

from workbench.agents.stages import ChooseTools, ReadCalls
from workbench.cache.stage import Cache
from workbench.gateway.stages import Admit, Reserve, Route, Settle
from workbench.generation.assembly import Assemble
from workbench.generation.json_answers import CheckJson
from workbench.generation.reasoning import Reason
from workbench.generation.stage import Generate
from workbench.generation.trimming import trim
from workbench.images.drawing import Deliver, Draw
from workbench.images.screening import BlockTerms, ScreenImages
from workbench.images.seeing import See
from workbench.pipeline.request import Task
from workbench.pipeline.services import Services
from workbench.pipeline.stage import Stage
from workbench.prompts.stage import UseVersion
from workbench.rag.embedding import Embed
from workbench.rag.stage import Retrieve
from workbench.rag.support import CheckSupport
from workbench.rollouts.stage import Split
from workbench.safety.moderation import Moderate
from workbench.safety.stages import ScreenInput, ScreenOutput
from workbench.voice.stages import Speak, Transcribe

# fmt: off
ORDER: dict[Task, tuple[type[Stage], ...]] = {
    "chat": (
        Admit,         # check its shape and size, and count it against the load and the rate limits
        Split,         # if a rollout concerns it: choose the control or the candidate
        UseVersion,    # if it names a stored prompt: fill that in
        ScreenInput,   # redact, then score for harm and injection
        ScreenImages,  # if it has images: hold them against the block list
        Route,         # choose the model, and reserve tokens and credit
        Cache,         # serve an exact or a semantic hit
        Retrieve,      # find passages
        ChooseTools,   # if it has tools: offer them, unless none is relevant
        Assemble,      # fit the context window, and apply the chat template
        See,           # if it has images: turn each tile into embeddings
        Reason,        # if it asks for reasoning effort: think in hidden tokens
        Generate,      # prefill and decode, with retries and a fallback
        ReadCalls,     # if it has tools: take their calls out of the text
        ScreenOutput,  # check each segment before it is released
        CheckJson,     # if it has a schema: hold the answer against that
        CheckSupport,  # hold each sentence against its citations
        Settle,        # return what was not used, and book the charge
    ),
    "embedding":     (Admit, ScreenInput, Reserve, Embed, Settle),
    "moderation":    (Admit, Reserve, Moderate, ScreenImages, Settle),
    "transcription": (Admit, Reserve, Transcribe, ScreenInput, Settle),
    "speech":        (Admit, ScreenInput, Reserve, Speak, Settle),
    "image":         (Admit, ScreenInput, BlockTerms, Reserve, Draw, ScreenImages, Deliver, Settle),
}
# fmt: on


def built_in_stages(services: Services, *, trims_early: bool = True) -> dict[type[Stage], Stage]:
    """Each is handed the services that it needs, and no others."""
    s = services
    models = services.models
    assemble = Assemble(models, s.backends, s.screener, s.secret)
    stages = (
        Admit(s.accounts, s.quotas, s.backends, s.recorder.abuse.throttled, trim if trims_early else None),
        Split(s.rollouts),
        UseVersion(s.registry_of),
        ScreenInput(s.screener),
        Route(s.accounts, s.quotas, s.credit, s.backends, s.versions.serving, s.settings),
        Reserve(s.accounts, s.quotas, s.credit),
        Cache(s.cache, s.library, models, s.cache_rules, s.settings.home),
        Retrieve(s.library, models, s.screener),
        ChooseTools(models),
        ReadCalls(),
        assemble,
        See(models, s.prefixes, s.screener, assemble),
        Reason(assemble),
        Generate(models, s.backends, s.prefixes, assemble),
        ScreenOutput(s.screener, s.secret),
        CheckJson(models),
        CheckSupport(models.verifier),
        Embed(models.embedder),
        Moderate(s.screener),
        Transcribe(models.listener),
        Speak(models.speaker),
        BlockTerms(s.settings.home),
        ScreenImages(s.settings.home, s.secret),
        Draw(models.painter, is_ours=not s.settings.image_model),
        Deliver(s.secret),
        Settle(s.accounts, s.credit),
    )
    return {type(stage): stage for stage in stages}
