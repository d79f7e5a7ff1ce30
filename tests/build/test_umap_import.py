"""Importing UMAP: deferred compilation, and the thread count."""

import sys

import numba
import pytest

from scripts.support.processes import run_command
from steerscope.build.umap_import import njit_deferred

FIT_SCRIPT = """
import numpy, torch
from steerscope.build.umap_import import import_umap
from steerscope.bundle.embedding import GalleryEmbedding
import_umap()
GalleryEmbedding.fit_umap(numpy.eye(20), 0)
import umap
print(torch.get_num_threads(), len(umap.label_prop.procrustes_align.signatures))
"""


@pytest.mark.slow
def test_fit_keeps_thread_count_and_skips_unused_kernels():
    result = run_command("-c", FIT_SCRIPT, program=[sys.executable], env={"OMP_NUM_THREADS": 1})
    assert result.stdout.split() == ["1", "0"], result.stderr


def increment_value(value):
    return value + 1


def test_kernel_compiles_declared_signature_on_first_call():
    kernel = njit_deferred("u1(i8)")(increment_value)
    assert not kernel.signatures
    assert kernel(256) == 1  # the declared return type truncates 257
    with pytest.raises(TypeError, match="No matching definition"):
        kernel(1j)


def test_kernel_called_from_kernel_keeps_declared_signature():
    kernel = njit_deferred(["u1(i8)"])(increment_value)
    assert numba.njit(lambda value: kernel(value))(256) == 1
    assert njit_deferred(increment_value)(256) == 257
