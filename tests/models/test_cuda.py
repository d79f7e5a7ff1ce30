"""The GPU's code paths against the CPU's in fp32. Those that need no GPU run everywhere."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from transformers.models.llama.modeling_llama import LlamaRMSNorm

from benchmarks.random_bundle import save_random_bundle
from steerscope import Clamp, Lab, Swap
from steerscope.errors import ImageError
from steerscope.inference import batching
from steerscope.models import cuda
from steerscope.models.checkpoint import Checkpoint

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a CUDA GPU")
EDITS = [Clamp(3, 4.0), Swap("size", "large", 4), Clamp(5, 2.0, region=(0, 0, 0.5, 0.5))]


@pytest.fixture(scope="module")
def bundle_directory(tiny_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("random") / "bundle"
    save_random_bundle(Checkpoint.resolve(str(tiny_model)), directory, layer=2)
    return directory


@pytest.fixture(scope="module")
def default_lab(bundle_directory):
    return Lab.load(bundle_directory)


@pytest.fixture(scope="module")
def cpu_lab(default_lab):
    return Lab.load(default_lab.bundle.directory, device="cpu")


@pytest.fixture(scope="module")
def paths(image_directory):
    return sorted(image_directory.iterdir())[:11]


@pytest.mark.parametrize(
    ("module", "shape"), [(nn.Conv2d(3, 8, 4, stride=4), (2, 3, 12, 18)), (LlamaRMSNorm(16), (2, 5, 16))]
)
def test_replace_modules_preserves_outputs(module, shape):
    torch.manual_seed(0)
    nn.init.normal_(module.weight)
    replaced, inputs = deepcopy(module), torch.randn(shape)
    cuda.replace_modules(replaced)
    assert type(replaced) is not type(module)
    torch.testing.assert_close(replaced(inputs), module(inputs))


def test_caption_images_matches_single_captions(default_lab, paths, monkeypatch):
    monkeypatch.setattr("steerscope.inference.batching.CPU_BATCH_SIZE", 10)

    def open_images():
        yield from paths[:5]
        for path in paths[5:]:
            with Image.open(path) as image:
                yield image

    edits, prompt = EDITS, default_lab.prompt
    expected = [default_lab.caption(path, edits, prompt, 12) for path in paths]
    assert len(set(expected)) > 1
    assert batching.caption_images(default_lab.runner, open_images(), edits, prompt, 12) == expected


def test_caption_images_reports_missing_file(default_lab, paths, tmp_path):
    with pytest.raises(ImageError, match=r"missing\.png"):
        batching.caption_images(default_lab.runner, [paths[0], tmp_path / "missing.png"], [], "caption", 4)


@requires_cuda
def test_patch_embedding_avoids_tf32_without_changing_global_state():
    torch.manual_seed(0)
    module, pixels = nn.Conv2d(3, 768, 16, stride=16), torch.randn(8, 3, 512, 512)
    expected = module(pixels)
    cuda.replace_modules(module)
    assert (module.cuda()(pixels.cuda()).cpu() - expected).norm() < 1e-5 * expected.norm()
    assert torch.backends.cudnn.allow_tf32


@requires_cuda
def test_capture_graph_replays_without_calling_function():
    inputs, calls = torch.zeros(2, device="cuda"), []
    replay = cuda.capture_graph(lambda: calls.append(1) or inputs + 1, inputs.device)
    calls.clear()
    inputs.fill_(4)
    assert replay().tolist() == [5, 5] and not calls


@requires_cuda
def test_capture_graph_falls_back_if_function_synchronizes():
    inputs = torch.ones(2, device="cuda")
    with pytest.warns(UserWarning, match="capture failed"):
        replay = cuda.capture_graph(lambda: inputs + inputs.sum().item(), inputs.device)
    assert replay().tolist() == [3, 3]


@requires_cuda
def test_runner_keeps_activations_on_gpu(default_lab, paths):
    encoded = default_lab.runner.encode_image(paths[0])
    assert encoded.activations.is_cuda and default_lab.runner.run_edits(encoded, EDITS).tokens.is_cuda
    assert isinstance(encoded.patch_activations.values, np.ndarray)
    assert default_lab.bundle.sae.autoencoder.decoder.is_cpu


@requires_cuda
@pytest.mark.parametrize("edits", [[], EDITS])
def test_lab_on_gpu_matches_cpu(default_lab, cpu_lab, paths, edits):
    assert default_lab.captions(paths, edits) == [cpu_lab.caption(path, edits) for path in paths]
    assert default_lab.sweep(paths[0], 7, edits=edits) == cpu_lab.sweep(paths[0], 7, edits=edits)
    actual, expected = (
        list(lab.preference(paths[0], edits, lab.prompt, ["cat", "dog"]).values())
        for lab in (default_lab, cpu_lab)
    )
    np.testing.assert_allclose(np.log(actual), np.log(expected), atol=1e-3)


@requires_cuda
def test_explain_on_gpu_matches_cpu(default_lab, cpu_lab, paths):
    actual, expected = (lab.explain(paths[0], 0, EDITS) for lab in (default_lab, cpu_lab))
    assert actual.causes and [cause.id for cause in actual.causes] == [cause.id for cause in expected.causes]
    for cause, expected_cause in zip(actual.causes, expected.causes, strict=True):
        assert cause.measured == pytest.approx(expected_cause.measured, abs=1e-3)
        assert cause.predicted == pytest.approx(expected_cause.predicted, abs=1e-3)
