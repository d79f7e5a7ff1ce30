"""The three origins of a build's SAE: trained, imported from another library, or reused from a bundle."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm import tqdm

from steerscope.build.activations import extract_activations
from steerscope.build.config import COCO, BuildConfig
from steerscope.build.context import BuildContext
from steerscope.build.merging import TRAINING_KEY, compute_training_key
from steerscope.build.sae_import import convert_sae, import_sae
from steerscope.build.sae_training import get_sae_directory, train_sae
from steerscope.build.sources import open_source
from steerscope.bundle.bundle import SAE_DIRECTORY, Bundle
from steerscope.bundle.gallery import GalleryImage
from steerscope.bundle.manifest import check_sae
from steerscope.bundle.resolution import locate_directory
from steerscope.bundle.storage import open_stored_bundle
from steerscope.errors import InputError
from steerscope.images import hash_pixels, read_image
from steerscope.models.checkpoint import Checkpoint
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY
from steerscope.sae.config import STATISTICS_FILE
from steerscope.sae.dictionary_learning_format import STATE_DICT_FILE
from steerscope.sae.formats import find_weights
from steerscope.steering.attributes.synthetic import create_scenes
from steerscope.steering.render import HELD_OUT_OBJECTS, Scene

RENDER_STRIDE = 3  # a series repeats one scene, and the SAE gains more from distinct images
RENDERS_ORIGIN = "renders"  # in the manifest's `harvested_from`

type Gallery = Sequence[GalleryImage]
type PreparedSAE = tuple[Path, dict[str, Any]]  # its directory, and the manifest's `made_with`


class SAESource(ABC):
    """In every method, `stored` is the bundle that the build replaces, if it has the same model and layer."""

    directory: Path  # of the weights, unless they are trained
    parent: Bundle | None = None  # the bundle whose names and attributes come with the SAE
    needs_shards = False
    scenes: Sequence[Scene] = ()  # rendered as additional training images
    passes_per_image = 1.0  # the cost of one image, in forward passes up to the edit layer

    def __init__(self, config: BuildConfig) -> None:
        self.config = config
        self.image_sources = [open_source(name, config.max_train_images) for name in config.train_images]

    @abstractmethod
    def prepare_sae(self, context: BuildContext, shards: list[Path], stored: Bundle | None) -> PreparedSAE:
        """Train or calibrate the SAE on `shards`, as far as it needs that."""

    def locate_weights(self, context: BuildContext, stored: Bundle | None) -> Path:
        """The directory that has or will have the weights. It does not run the model."""
        return self.directory

    def count_forward_passes(self, gallery: Gallery) -> float:
        image_count = sum(source.size for source in self.image_sources) + len(self.scenes) or len(gallery)
        return image_count * self.passes_per_image if self.needs_shards else 0

    def extract_shards(self, context: BuildContext, gallery: Gallery) -> list[Path]:
        """The activations that train or calibrate the SAE: those of `gallery`, if there are no others."""
        if not self.needs_shards:
            return []
        if self.image_sources:
            return extract_activations(context, self._iterate_images(context, "Extracting"))
        return extract_activations(context, map(read_image, tqdm(gallery, "Extracting", unit="image")))

    def _iterate_images(self, context: BuildContext, stage: str) -> Iterator[Image.Image]:
        for source in self.image_sources:
            yield from source.iterate_images(f"{stage} {source.name}")
        if self.scenes:
            yield from map(context.output_store.load_image, tqdm(self.scenes, "Rendering", unit="image"))

    def _create_provenance(self, sae: dict[str, Any], shards: Sequence[Path]) -> dict[str, Any]:
        origins = [source.name for source in self.image_sources] + ([RENDERS_ORIGIN] if self.scenes else [])
        return {
            "sae": sae,
            "harvested_images": len(shards),
            "harvested_from": origins or ["gallery"],
            "render_series": self.config.series,
        }


class TrainedSAE(SAESource):
    """Trained on `train_images`, or on COCO, and on renders unless the build has no attributes."""

    needs_shards = True

    def __init__(self, config: BuildConfig, stored: Bundle | None) -> None:
        super().__init__(config)
        try:
            self.image_sources = self.image_sources or [open_source(COCO, config.max_train_images)]
        except InputError as error:
            raise InputError(
                f"The SAE's training images ({COCO}) could not be reached: connect to the Hub, or pass a few "
                "thousand images as `train_images`."
            ) from error
        if self._needs_renders(stored):
            scenes = (scene for _, scene in create_scenes(config.series, config.training.seed))
            self.scenes = [scene for scene in scenes if scene.object not in HELD_OUT_OBJECTS][::RENDER_STRIDE]
        # Per patch, a tower block takes 12 * width^2 multiplications, and an epoch 4 * expansion * width^2.
        training = config.training
        self.passes_per_image += training.epochs * training.expansion / (3 * max(config.layer, 1))

    def _needs_renders(self, stored: Bundle | None) -> bool:
        """A rebuild with the settings of `stored` follows it, so that `attributes` alone never retrains."""
        provenance = stored.manifest.made_with if stored else {}
        if provenance.get("sae") == asdict(self.config.training):
            return RENDERS_ORIGIN in provenance.get("harvested_from", ())
        return self.config.attributes

    def prepare_sae(self, context: BuildContext, shards: list[Path], stored: Bundle | None) -> PreparedSAE:
        training = self.config.training
        key = compute_training_key((shard.stem for shard in shards), training)
        directory = _find_stored_sae(context, stored, key) or train_sae(context, shards, training)
        return directory, self._create_provenance(asdict(training), shards) | {TRAINING_KEY: key}

    def locate_weights(self, context: BuildContext, stored: Bundle | None) -> Path:
        image_hashes = map(hash_pixels, self._iterate_images(context, "Hashing"))
        key = compute_training_key(image_hashes, self.config.training)
        return _find_stored_sae(context, stored, key) or get_sae_directory(context, key)


class ImportedSAE(SAESource):
    """Calibrated on `train_images`, or on the gallery, unless it has the statistics of its training."""

    def __init__(self, config: BuildConfig, weights_path: Path) -> None:
        super().__init__(config)
        self.directory = convert_sae(weights_path)
        self.needs_shards = not (self.directory / STATISTICS_FILE).exists()

    def prepare_sae(self, context: BuildContext, shards: list[Path], stored: Bundle | None) -> PreparedSAE:
        directory = import_sae(context, self.directory, shards) if self.needs_shards else self.directory
        return directory, self._create_provenance({"taken_from": Path(self.config.sae or "").name}, shards)


class ReusedSAE(SAESource):
    """The SAE of the bundle `parent`, unchanged."""

    parent: Bundle

    def __init__(self, config: BuildConfig, parent: Bundle, checkpoint: Checkpoint) -> None:
        if config.train_images:
            raise InputError("A bundle's SAE is already trained: pass `sae` or `train_images`, not both.")
        super().__init__(config)
        self.parent, self.directory = parent, parent.directory / SAE_DIRECTORY
        check_sae(self.directory, checkpoint, config.layer)

    def prepare_sae(self, context: BuildContext, shards: list[Path], stored: Bundle | None) -> PreparedSAE:
        return self.directory, self.parent.manifest.made_with


def open_sae_source(config: BuildConfig, checkpoint: Checkpoint, stored: Bundle | None) -> SAESource:
    """The source that `config.sae` selects. A bundle's SAE must belong to `checkpoint`."""
    if config.sae is None:
        return TrainedSAE(config, stored)
    root = (
        DEFAULT_BUNDLE_DIRECTORY
        if config.sae == "default"
        else locate_directory(config.sae, "SAE", [f"*{STATE_DICT_FILE}"])
    )
    if not root.is_file() and (parent := open_stored_bundle(root)):
        return ReusedSAE(config, parent, checkpoint)
    return ImportedSAE(config, find_weights(root, config.sae))


def _find_stored_sae(context: BuildContext, stored: Bundle | None, training_key: str) -> Path | None:
    """The SAE of `stored`, if it has these inputs: training again on other hardware gives other weights."""
    if stored and stored.manifest.made_with.get(TRAINING_KEY) == training_key:
        with suppress(InputError):  # the same model weights under another Hub id
            check_sae(stored.directory / SAE_DIRECTORY, context.checkpoint, context.layer)
            return stored.directory / SAE_DIRECTORY
    return None
