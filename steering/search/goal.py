"""What a search starts from, and what it reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from steerscope.steering.edits import Edit, NeuronEdit


@dataclass(frozen=True)
class Goal:
    word: str
    prompt: str
    edits: tuple[Edit, ...]  # applied before those that are searched
    caption: str  # under `prompt` and `edits`


@dataclass(frozen=True)
class SearchStep:
    progress: float  # the fraction of the search's budget that is used
    edits: Sequence[NeuronEdit] = ()  # the result, in the last step of a search that succeeds
    caption: str | None = None  # the latest that was generated
