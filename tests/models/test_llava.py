import pytest
from PIL import Image

from scripts.support.random_checkpoints import VISION_CONFIG, save_llava
from steerscope import InputError
from steerscope.models.checkpoint import Checkpoint
from steerscope.models.loading import load_vlm


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load_vlm(Checkpoint.resolve(str(save_llava(tmp_path_factory.mktemp("llava")))))


def test_patch_grid_covers_wide_image(model):
    """A centre crop would drop the painted corner."""
    image = Image.new("RGB", (400, 100))
    painted = image.copy()
    painted.paste("white", (320, 5, 380, 20))
    before, after = model.embed_pixels(model.preprocess_images([image, painted]))
    grid = model.patch_grid
    changed_tokens = (after - before).norm(dim=1).gt(1e-3).nonzero().flatten().tolist()
    assert changed_tokens == [grid.prefix_token_count + grid.get_patch_index(0.9, 0.1)]


def test_check_layer_rejects_layer_that_projector_does_not_read(model):
    with pytest.raises(InputError, match="layer must be from 0 to 3"):
        model.check_layer(VISION_CONFIG["num_hidden_layers"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vision_feature_layer": [-2, -3]}, r"vision_feature_layer must be one layer, got \[-2, -3\]"),
        ({"vision_config": {"model_type": "siglip_vision_model", **VISION_CONFIG}}, "must have a CLIP tower"),
    ],
)
def test_load_vlm_rejects_unsupported_variant(tmp_path, options, message):
    with pytest.raises(InputError, match=f"^[^:]*{message}"):
        load_vlm(Checkpoint.resolve(str(save_llava(tmp_path, **options))))
