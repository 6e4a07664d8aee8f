"""An estimate as it would be written on a whiteboard: a line at a time, each with its working."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Line:
    title: str
    formula: str
    value: float
    unit: str
    # What a reader's guess at it may say, besides the unit.
    is_daily: bool = False  # "a day"
    counts_gpus: bool = False  # the name of a GPU


@dataclass
class Sheet:
    lines: dict[str, Line] = field(default_factory=dict)
    problem: str = ""  # why the design cannot work, where the lines are worth reading all the same

    def add(
        self,
        key: str,
        title: str,
        formula: str,
        value: float,
        unit: str = "",
        *,
        is_daily: bool = False,
        counts_gpus: bool = False,
    ) -> float:
        """Gives the value back, for the lines that follow from it."""
        self.lines[key] = Line(title, formula, value, unit, is_daily, counts_gpus)
        return value

    def __getitem__(self, key: str) -> float:
        return self.lines[key].value
