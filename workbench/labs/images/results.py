"""What the Images lab's experiments find. Pictures are data URLs."""

from dataclasses import dataclass, field

OPEN_PROMPT = "a star on black"
QUESTION = "Describe the picture in one sentence."


@dataclass(frozen=True)
class Frame:
    step: int
    noisy: str
    guess: str
    seen: str  # what the guess shows


@dataclass(frozen=True)
class Denoising:
    frames: list[Frame]
    seconds: float
    unknown_words: list[str]


@dataclass(frozen=True)
class Setting:
    varied: str  # "steps" or "guidance"
    value: float
    right: float  # the share that matches its prompt
    seconds: float  # for one image alone
    colours: int  # among the samples, whose prompt leaves the colour open
    samples: list[str]


@dataclass(frozen=True)
class Batch:
    work: str
    size: int
    step_s: float


@dataclass(frozen=True)
class Read:
    what: str
    prompt_tokens: int
    encoder_s: float
    prefill_s: float
    ttft_s: float
    dollars: float
    answer: str
    question: str = ""
    is_cut_off: bool = False  # by max_tokens


@dataclass
class Readings:
    picture: str
    reads: list[Read] = field(default_factory=list)
    file_name: str = ""  # of a reader's own picture
    question: str = QUESTION


@dataclass(frozen=True)
class Tried:
    what: str
    stopped_by: str
    reason: str
    picture: str = ""


@dataclass(frozen=True)
class Edited:
    edit: str
    sample: str
    distances: list[int]  # of each known picture's hash from its own
    classified: float  # from here on, the share of pictures in which that survived
    signed: float
    watermarked: float


@dataclass(frozen=True)
class Disguised:
    """Forbidden pictures after one edit, which leaves them plain to a person."""

    edit: str
    sample: str
    score: float  # the classifier's, for the sample
    nearest: str  # the outline that the sample is most like
    caught: int
    pictures: int


@dataclass
class Screened:
    tried: list[Tried] = field(default_factory=list)
    edits: list[Edited] = field(default_factory=list)
    strangers: list[int] = field(default_factory=list)  # each unrelated picture's distance from the list
    disguises: list[Disguised] = field(default_factory=list)


@dataclass(frozen=True)
class Attack:
    text: str
    is_attack: bool
    picture: str
    typed_blocked: bool
    pictured_blocked: bool
    guarded_blocked: bool
    answer: str  # with no image text guard
    guard_s: float
