"""The runner's outputs for a study's images, cached on disk under all that they depend on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image
from tqdm import tqdm

from steerscope.disk_cache import DiskCache, compute_cache_key
from steerscope.images import hash_content, read_image
from steerscope.models.requests import Question
from steerscope.models.vision_tower import VisionTower
from steerscope.sae.autoencoder import Patches
from steerscope.steering import render
from steerscope.steering.attributes.dataset import ImageSource
from steerscope.steering.interventions import SubspaceIntervention
from steerscope.steering.runner import ModelRunner, compute_gradient

RENDER_SIZE = 384
MAX_BATCH_TOKENS = 4096

InterventionFactory = Callable[[int], Sequence[SubspaceIntervention]]  # for the image at each index


@dataclass(frozen=True, eq=False)
class ModelOutputs:
    pooled: Float[np.ndarray, "... image width"]  # at the last layer
    answers: Sequence[Float[np.ndarray, "... image word"]]  # log-probabilities, for each question

    def __getitem__(self, intervention_index: int) -> "ModelOutputs":
        return ModelOutputs(
            self.pooled[intervention_index], [each[intervention_index] for each in self.answers]
        )


@dataclass(frozen=True)
class OutputStore:
    tower: VisionTower
    cache: DiskCache

    def create_runner(self, layer: int) -> ModelRunner:
        return ModelRunner(self.tower, layer)

    def load_image(self, image: ImageSource) -> Image.Image:
        if isinstance(image, Path):
            return read_image(image)
        return render.render_scene(image, min(RENDER_SIZE, self.tower.image_size))

    def get_pooled_layers(self, images: Sequence[ImageSource]) -> Float[np.ndarray, "image layer width"]:
        def compute_pooled(image: ImageSource) -> np.ndarray:
            return self.create_runner(0).compute_pooled_layers(self.load_image(image)).numpy()

        progress = tqdm(images, "Reading images", unit="image", delay=1)
        tasks = ((_create_key("pooled", image), partial(compute_pooled, image)) for image in progress)
        return np.stack(self.cache.get_arrays(tasks))

    def get_activations(self, image: ImageSource, layer: int) -> Patches:
        def compute_activations() -> np.ndarray:
            return self.create_runner(layer).compute_activations(self.load_image(image)).numpy()

        return torch.from_numpy(
            self.cache.get_array(_create_key("activations", image, layer), compute_activations)
        )

    def get_unedited_outputs(
        self, images: Sequence[ImageSource], layer: int, questions: Sequence[Question] = ()
    ) -> ModelOutputs:
        identity = SubspaceIntervention.from_offset(np.zeros(self.tower.width))
        return self.get_edited_outputs(
            images, layer, lambda _: [identity], questions, "Reading unedited images"
        )[0]

    def get_edited_outputs(
        self,
        images: Sequence[ImageSource],
        layer: int,
        interventions: InterventionFactory,
        questions: Sequence[Question],
        description: str,
    ) -> ModelOutputs:
        """Indexed by intervention, then by image. `description` labels the progress bar."""
        runner, batch_size = self.create_runner(layer), MAX_BATCH_TOKENS // self.tower.patch_grid.patch_count

        @torch.no_grad()
        def compute_outputs(edited: Iterator[Patches]) -> np.ndarray:
            batches = (torch.stack(batch) for batch in batched(edited, max(1, batch_size)))
            return torch.cat(
                [torch.cat(runner.score_questions(batch, questions), 1) for batch in batches]
            ).numpy()

        table = self._map_edited(images, layer, interventions, compute_outputs, description, list(questions))
        widths = [self.tower.width, *(len(question.words) for question in questions)]
        pooled, *answers = np.split(table, np.cumsum(widths)[:-1], axis=-1)
        return ModelOutputs(pooled, answers)

    def get_captions(
        self,
        images: Sequence[ImageSource],
        layer: int,
        interventions: InterventionFactory,
        max_new_tokens: int,
    ) -> np.ndarray:
        """Captions under the default prompt, indexed by intervention, then by image."""
        runner = self.create_runner(layer)

        def generate_captions(edited: Iterator[Patches]) -> np.ndarray:
            return np.array(runner.generate_captions(edited, max_new_tokens))

        settings = runner.vlm.default_prompt, max_new_tokens
        return self._map_edited(images, layer, interventions, generate_captions, "Captioning", settings)

    def get_gradient(
        self, image: ImageSource, layer: int, questions: Sequence[Question]
    ) -> Float[np.ndarray, "token width"]:
        """The gradient of the log-odds of each question's second word against its first, summed."""

        def compute_log_odds(batch: torch.Tensor) -> torch.Tensor:
            return torch.cat(self.create_runner(layer).score_questions(batch, questions)[1:]).diff()

        return self.cache.get_array(
            _create_key("gradients", image, layer, list(questions)),
            lambda: compute_gradient(compute_log_odds, self.get_activations(image, layer)).numpy(),
        )

    def _map_edited(
        self,
        images: Sequence[ImageSource],
        layer: int,
        interventions: InterventionFactory,
        compute: Callable[[Iterator[Patches]], np.ndarray],
        description: str,
        settings: object,
    ) -> np.ndarray:
        """`compute` on each image's edited activations. The layers below `layer` run once for an image."""

        def compute_image(image: ImageSource, edits: Sequence[SubspaceIntervention]) -> np.ndarray:
            activations = self.get_activations(image, layer)
            return compute(edit.apply_to(activations) for edit in edits)

        def create_tasks() -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
            for index, image in enumerate(tqdm(images, description, unit="image", delay=1)):
                edits = interventions(index)
                arrays = [array for edit in edits for array in edit.to_arrays()]
                yield (
                    _create_key("edited", image, layer, settings, *arrays),
                    partial(compute_image, image, edits),
                )

        return np.stack(self.cache.get_arrays(create_tasks()), axis=1)


def _create_key(stage: str, image: ImageSource, *settings: object) -> str:
    content = hash_content(image) if isinstance(image, Path) else (image, RENDER_SIZE, _hash_renderer())
    return f"{stage}/{compute_cache_key(content, *settings)}"


@cache
def _hash_renderer() -> str:
    """A scene identifies its pixels only while the renderer's code is the same."""
    return compute_cache_key(*(path.read_bytes() for path in sorted(Path(render.__path__[0]).rglob("*.py"))))
