"""A bundle with a random SAE and random attributes, for timing a model that has no trained one."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from steerscope.bundle.bundle import GALLERY_DIRECTORY, SAE_DIRECTORY, Bundle
from steerscope.bundle.embedding import GalleryEmbedding
from steerscope.bundle.manifest import create_sae_metadata
from steerscope.bundle.names import Names
from steerscope.images import read_image
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.loading import load_vlm
from steerscope.paths import DEFAULT_BUNDLE_DIRECTORY
from steerscope.sae.autoencoder import SparseAutoencoder
from steerscope.sae.calibration import CalibratedSAE
from steerscope.sae.config import SAETrainingConfig
from steerscope.sae.normalization import PatchNorms
from steerscope.steering.attributes import synthetic
from steerscope.steering.runner import ModelRunner


def save_random_bundle(checkpoint: Checkpoint, directory: Path, layer: int | None = None) -> None:
    """The gallery, and by default the layer, are those of the default bundle."""
    default, vlm, rng = Bundle.open(DEFAULT_BUNDLE_DIRECTORY), load_vlm(checkpoint), np.random.default_rng(0)
    manifest = replace(
        default.manifest,
        model=checkpoint.id,
        revision=checkpoint.revision,
        layer=default.manifest.layer if layer is None else layer,
        prompt=vlm.default_prompt,
        quality=None,
        made_with={},
    )
    patches = ModelRunner(vlm, manifest.layer).compute_activations(read_image(default.gallery[0]))
    norms, neuron_count = PatchNorms.from_patches(patches), SAETrainingConfig.expansion * vlm.width
    weights = F.normalize(torch.randn(neuron_count, vlm.width, generator=torch.Generator().manual_seed(0)))
    metadata = create_sae_metadata(checkpoint, manifest.layer)
    autoencoder = SparseAutoencoder(
        weights, torch.zeros(neuron_count), weights, torch.zeros(vlm.width), SAETrainingConfig.k, metadata
    )
    autoencoder.save(directory / SAE_DIRECTORY)
    # With this scale a changed clamp changes the caption, so the last caption is not a perfect draft.
    ones = torch.ones(neuron_count)
    sae = CalibratedSAE(autoencoder, norms, ones * norms.median, ones / neuron_count)
    sae.save_statistics(directory / SAE_DIRECTORY)

    scenes = synthetic.create_scenes(1, 0)
    attributes = synthetic.fit_builtin_attributes(scenes, *rng.normal(size=(2, len(scenes), vlm.width)))
    shutil.copytree(DEFAULT_BUNDLE_DIRECTORY / GALLERY_DIRECTORY, directory / GALLERY_DIRECTORY)
    activations = rng.random((len(default.gallery), neuron_count)).astype(np.float16)
    embedding = GalleryEmbedding(activations, default.embedding.positions)
    Bundle(directory, manifest, default.gallery, embedding, None, Names(), attributes, []).save()
