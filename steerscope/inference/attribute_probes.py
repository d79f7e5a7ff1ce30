"""The attributes' probes that are valid for an image."""

import math
from dataclasses import dataclass

from steerscope.bundle.bundle import Bundle
from steerscope.results import ProbeScores
from steerscope.steering.attributes.kstar import Pooled
from steerscope.steering.attributes.probe import Domain, Probe
from steerscope.steering.labeling.color_probe import ColorProbe
from steerscope.steering.render import COLORS


@dataclass(frozen=True)
class _Choice:
    classes: tuple[str, ...]
    probe: Probe | ColorProbe | None  # None if none is valid
    domain: Domain


class AttributeProbes:
    """The unedited image chooses each probe, so that its scores before and after an edit are comparable."""

    def __init__(self, bundle: Bundle, unedited: Pooled) -> None:
        self._choices: dict[str, _Choice] = {}
        color = bundle.concepts.color if bundle.concepts else None
        for name, attribute in bundle.attributes.items():
            choice = _Choice(attribute.classes, attribute.probe, attribute.domain)
            if _is_outside(attribute.domain, unedited):
                is_color = name == "color" and attribute.classes == tuple(COLORS)
                is_valid = color and is_color and not _is_outside(color.domain, unedited)
                choice = (
                    _Choice(attribute.classes, color, color.domain)
                    if color and is_valid
                    else _Choice(attribute.classes, None, attribute.domain)
                )
            self._choices[name] = choice

    def compute_scores(self, pooled: Pooled) -> ProbeScores:
        """NaN for an attribute without a valid probe."""
        return {
            name: dict(zip(it.classes, it.probe.compute_scores(pooled)[0].tolist(), strict=True))
            if it.probe
            else dict.fromkeys(it.classes, math.nan)
            for name, it in self._choices.items()
        }

    def find_out_of_domain_attributes(self, pooled: Pooled) -> list[str]:
        return [name for name, it in self._choices.items() if not it.probe or _is_outside(it.domain, pooled)]

    def list_photograph_attributes(self) -> list[str]:
        """Those that are read by a probe fitted on photographs, instead of their own."""
        return [name for name, it in self._choices.items() if isinstance(it.probe, ColorProbe)]


def _is_outside(domain: Domain, pooled: Pooled) -> bool:
    return bool(domain.compute_distance(pooled)[0] > 1)
