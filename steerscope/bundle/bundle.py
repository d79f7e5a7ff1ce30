"""A bundle: the directory of all precomputed data for one model and layer. Opening one imports no torch."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float
from safetensors.numpy import load_file

from steerscope.bundle.checksums import verify_checksums, write_checksums
from steerscope.bundle.concepts import Concepts
from steerscope.bundle.damage import READ_ERRORS, report_damage
from steerscope.bundle.embedding import GalleryEmbedding
from steerscope.bundle.gallery import Credit, GalleryImage
from steerscope.bundle.layout import (
    ATTRIBUTES_DIRECTORY,
    CHECKSUMS_FILE,
    CONCEPTS_FILE,
    CREDITS_FILE,
    EMBEDDING_FILE,
    EXAMPLES_FILE,
    GALLERY_DIRECTORY,
    GALLERY_INDEX_FILE,
    NAMES_FILE,
    SAE_DIRECTORY,
    TOP_EXAMPLES_FILE,
)
from steerscope.bundle.locking import get_bundle_version
from steerscope.bundle.manifest import MANIFEST_FILE, Manifest
from steerscope.bundle.names import Names
from steerscope.bundle.validation import validate_bundle
from steerscope.encoding import replace_surrogates
from steerscope.errors import InputError
from steerscope.sae.config import SAE_FILES, STATISTICS_FILE
from steerscope.sae.top_examples import TopExamples
from steerscope.steering.attributes.attribute import (
    ARRAYS_FILE,
    METADATA_FILE,
    Attribute,
    describe_missing_attribute,
)

if TYPE_CHECKING:
    from steerscope.sae.calibration import CalibratedSAE


@dataclass(frozen=True, eq=False)
class Bundle:
    directory: Path
    manifest: Manifest
    gallery: Sequence[GalleryImage]
    embedding: GalleryEmbedding
    top_examples: TopExamples | None
    names: Names
    attributes: Mapping[str, Attribute]
    examples: Sequence[dict[str, Any]]
    # Read on opening, so that they match `embedding` even after the directory is replaced.
    statistics: Mapping[str, Float[np.ndarray, "..."]] = field(default_factory=dict)
    concepts: Concepts | None = None  # from labeling

    @property
    def scale(self) -> Float[np.ndarray, " neuron"]:
        return self.statistics["scale"]

    @property
    def frequency(self) -> Float[np.ndarray, " neuron"]:
        return self.statistics["frequency"]

    @property
    def has_concept_probe(self) -> bool:
        return bool(self.concepts and self.concepts.probe)

    @property
    def fingerprint(self) -> str:
        """Neuron ids and gallery indices mean the same in two bundles with one fingerprint."""
        file_names = repr([image.path.name for image in self.gallery])
        return hashlib.sha256(self.scale.tobytes() + file_names.encode()).hexdigest()[:8]

    @cached_property
    def sae(self) -> "CalibratedSAE":
        from steerscope.sae.calibration import CalibratedSAE  # imports torch

        sae = _read_consistently(self.directory, lambda: CalibratedSAE.load(self.directory / SAE_DIRECTORY))
        if not np.array_equal(sae.scale.tolist(), self.scale, equal_nan=True):
            raise InputError(
                f"The SAE in '{self.directory}' was replaced after it was opened: open it again."
            )
        return sae

    def get_attribute(self, name: str) -> Attribute:
        if name not in self.attributes:
            raise InputError(describe_missing_attribute(name, self.attributes, self.directory))
        return self.attributes[name]

    @classmethod
    def open(cls, directory: Path) -> "Bundle":
        """Read and validate the bundle in `directory`. The SAE's weights load on first use."""
        return _read_consistently(directory, lambda: cls._read_directory(directory.resolve()))

    @classmethod
    def _read_directory(cls, directory: Path) -> "Bundle":
        validate_bundle(directory)
        manifest = Manifest.from_json(_read_json(directory / MANIFEST_FILE))
        top_examples_path = directory / TOP_EXAMPLES_FILE
        bundle = cls(
            directory=directory,
            manifest=manifest,
            gallery=tuple(_parse_row(row, directory) for row in _read_json(directory / GALLERY_INDEX_FILE)),
            embedding=GalleryEmbedding.load(directory / EMBEDDING_FILE),
            top_examples=TopExamples.load(top_examples_path) if top_examples_path.exists() else None,
            names=Names.from_json(_read_json(directory / NAMES_FILE)),
            attributes={
                name: Attribute.load(directory / ATTRIBUTES_DIRECTORY / name) for name in manifest.attributes
            },
            examples=_read_json(directory / EXAMPLES_FILE),
            statistics=load_file(directory / SAE_DIRECTORY / STATISTICS_FILE),
        )
        verify_checksums(directory, bundle.list_files())
        if (directory / CONCEPTS_FILE).exists():
            with report_damage(directory, CONCEPTS_FILE) as path:
                return replace(bundle, concepts=Concepts.load(path, len(bundle.scale)))
        return bundle

    def save(self) -> None:
        """Write all but the SAE and the images, to a staging directory: see `storage.update_bundle`."""
        _write_json(self.directory / GALLERY_INDEX_FILE, list(map(_serialize_row, self.gallery)))
        _write_json(self.directory / NAMES_FILE, self.names.to_json())
        _write_json(self.directory / EXAMPLES_FILE, self.examples)
        self.embedding.save(self.directory / EMBEDDING_FILE)
        if self.top_examples:
            self.top_examples.save(self.directory / TOP_EXAMPLES_FILE)
        if self.concepts:
            self.concepts.save(self.directory / CONCEPTS_FILE)
        for name, attribute in self.attributes.items():
            attribute.save(self.directory / ATTRIBUTES_DIRECTORY / name)
        write_checksums(self.directory, self.list_files())
        _write_json(self.directory / MANIFEST_FILE, self.manifest.to_json())

    def stage_caption(self, index: int, staging_directory: Path) -> None:
        """Stage the stored gallery with the caption of `gallery[index]`, unless its row or model changed."""
        rows, image = _read_json(self.directory / GALLERY_INDEX_FILE), self.gallery[index]
        is_same_model = _read_json(self.directory / MANIFEST_FILE)["revision"] == self.manifest.revision
        stored = [_parse_row(row, self.directory) for row in rows[index : index + 1]]
        if is_same_model and stored == [replace(image, caption=None)]:
            rows[index] = _serialize_row(image)
            _write_json(staging_directory / GALLERY_INDEX_FILE, rows)

    def list_files(self) -> set[Path]:
        """Every path that belongs to the bundle, including optional files that are absent."""
        names = [MANIFEST_FILE, GALLERY_INDEX_FILE, NAMES_FILE, EXAMPLES_FILE, EMBEDDING_FILE]
        names += [TOP_EXAMPLES_FILE, CONCEPTS_FILE, CREDITS_FILE, CHECKSUMS_FILE]
        names += [f"{SAE_DIRECTORY}/{name}" for name in SAE_FILES]
        for attribute in self.attributes:
            names += [f"{ATTRIBUTES_DIRECTORY}/{attribute}/{name}" for name in (ARRAYS_FILE, METADATA_FILE)]
        names += [f"{GALLERY_DIRECTORY}/{image.path.name}" for image in self.gallery]
        return {self.directory / name for name in names}


def _read_consistently[T](directory: Path, read: Callable[[], T]) -> T:
    """Repeat `read` if the bundle was replaced meanwhile. Reading needs no lock or write permission."""
    while (version := get_bundle_version(directory)) is not None:
        try:
            result = read()
        except READ_ERRORS:
            if get_bundle_version(directory) == version:
                raise
        else:
            if get_bundle_version(directory) == version:
                return result
    raise InputError(f"'{directory}' is not a bundle: it has no {MANIFEST_FILE}.")


def _parse_row(row: dict[str, Any], directory: Path) -> GalleryImage:
    path, name = directory / GALLERY_DIRECTORY / row["file"], replace_surrogates(row["name"])
    caption = row["caption"] and replace_surrogates(row["caption"])
    return GalleryImage(path, name, caption, row["caption_by"], Credit(**row["credit"]))


def _serialize_row(image: GalleryImage) -> dict[str, Any]:
    fields = asdict(image)
    return {"file": fields.pop("path").name, **fields}


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")
