"""The images on which a label is tested."""

from dataclasses import dataclass
from pathlib import Path

from steerscope.sae.activation_store import read_shard
from steerscope.sae.autoencoder import Patches
from steerscope.text import contains_phrase, is_fluent


@dataclass(frozen=True)
class CaptionedImage:
    shard: Path
    caption: str

    @property
    def patches(self) -> Patches:
        return read_shard(self.shard)


def is_inserted(caption: str, label: str) -> bool:
    return contains_phrase(caption, label) and is_fluent(caption)
