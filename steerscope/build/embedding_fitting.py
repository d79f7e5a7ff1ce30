"""The stage that lays out the gallery's map."""

import sys

from steerscope.build.umap_import import import_umap
from steerscope.bundle.concepts import Concepts
from steerscope.bundle.embedding import GalleryEmbedding


def fit_embedding(embedding: GalleryEmbedding, seed: int, concepts: Concepts | None) -> GalleryEmbedding:
    """`embedding` with new positions from UMAP's `seed`, and with its neurons weighted by `concepts`."""
    print("Fitting UMAP", file=sys.stderr)
    import_umap()
    return GalleryEmbedding.fit_umap(embedding.activations, seed, concepts, embedding.pooled)
