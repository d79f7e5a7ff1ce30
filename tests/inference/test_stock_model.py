"""`Lab.apply_edits`, on models that transformers loaded."""

import pytest
import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from steerscope import Clamp, InputError, Lab, Scale, Swap
from steerscope.images import read_image
from steerscope.models.tiles import parse_tile_bounds
from tests.support.fine_tunes import save_lora

EDITS = [Swap("size", "large", 4), Clamp(3, 4.0), Clamp(5, 2.0, region=(0, 0, 0.5, 0.5))]


@pytest.fixture
def model(tiny_model):
    return AutoModelForImageTextToText.from_pretrained(tiny_model)


@pytest.fixture(scope="module")
def processor(tiny_model):
    return AutoProcessor.from_pretrained(tiny_model)


@pytest.fixture(scope="module")
def inputs(processor, paths):
    images = [read_image(path) for path in paths[:3]]
    batch = processor(text=["<image>caption en"] * 3, images=images, return_tensors="pt")
    return {key: value for key, value in batch.items() if key != "labels"}


def generate_captions(model, processor, inputs, **options):
    ids = model.generate(**inputs, max_new_tokens=8, **options)[:, inputs["input_ids"].shape[1] :]
    return [text.strip() for text in processor.batch_decode(ids, skip_special_tokens=True)]


def count_hooks(model):
    return sum(len(module._forward_hooks) + len(module._forward_pre_hooks) for module in model.modules())


def test_batch_matches_lab_captions(random_lab, model, processor, inputs, paths):
    expected = random_lab.captions(paths[:3], EDITS, max_new_tokens=8)
    with random_lab.apply_edits(model, EDITS):
        assert generate_captions(model, processor, inputs) == expected
        assert generate_captions(model, processor, inputs, do_sample=True, top_k=1) == expected
    unedited = random_lab.captions(paths[:3], max_new_tokens=8)
    assert generate_captions(model, processor, inputs) == unedited != expected


def test_exception_leaves_no_hook(random_lab, model):
    hook_count = count_hooks(model)
    with pytest.raises(KeyError), random_lab.apply_edits(model, EDITS):
        assert count_hooks(model) == hook_count + 1
        raise KeyError
    assert count_hooks(model) == hook_count


def test_gradient_matches_plain_reference(random_lab, model, inputs, paths):
    sae, neuron = random_lab.bundle.sae, random_lab.neurons(paths[0], 1)[0].id

    def compute_gradient():
        pixels = inputs["pixel_values"].clone().requires_grad_()
        return torch.autograd.grad(model(**inputs | {"pixel_values": pixels}).logits[:, -1, 9].sum(), pixels)[
            0
        ]

    def negate_neuron(_module, _inputs, hidden):
        scores = hidden @ sae.autoencoder.encoder.T + sae.autoencoder.encoder_bias
        is_active = scores[..., neuron] >= scores.topk(sae.autoencoder.k).values[..., -1]
        current = scores[..., neuron].relu() * is_active * sae.norms.compute_inlier_mask(hidden)
        return hidden - 2 * current[..., None] * sae.autoencoder.decoder[neuron]

    with random_lab.apply_edits(model, [Scale(neuron, -1)]):
        actual = compute_gradient()
    with model.model.vision_tower.encoder.layers[1].register_forward_hook(negate_neuron):
        expected = compute_gradient()
    assert (actual - expected).norm() < 1e-3 * (compute_gradient() - expected).norm()


def test_hidden_states_show_edit(random_lab, model, inputs):
    def get_hidden_states():
        return model.model.vision_tower(inputs["pixel_values"], output_hidden_states=True).hidden_states

    before = get_hidden_states()
    with random_lab.apply_edits(model, EDITS):
        after = get_hidden_states()
    assert torch.equal(before[1], after[1]) and not torch.equal(before[2], after[2])


def test_changed_tower_is_rejected_only_below_edit_layer(random_lab, model):
    blocks = model.model.vision_tower.encoder.layers
    blocks[2].mlp.fc1.weight.data += 0.01
    with random_lab.apply_edits(model.bfloat16(), EDITS):
        pass
    blocks[1].mlp.fc1.weight.data += 0.01
    with pytest.raises(InputError, match=r"encoder\.layers\.1\.mlp\.fc1\.weight differs"):
        random_lab.apply_edits(model, EDITS)


def test_other_models_are_rejected(random_lab, model):
    with pytest.raises(InputError, match=r"does not fit this bundle.*hidden_size"):
        Lab.load().apply_edits(model, [])
    with pytest.raises(InputError, match="got str"):
        random_lab.apply_edits("smolvlm", [])


def test_adapter_lab_edits_its_peft_model(random_lab, tiny_model, processor, inputs, paths, tmp_path):
    model = save_lora(tiny_model, tmp_path / "lora")
    lab = Lab.load(random_lab.bundle.directory, model=str(tmp_path / "lora"))
    with lab.apply_edits(model, EDITS):
        actual = generate_captions(model, processor, inputs)
    assert actual == lab.captions(paths[:3], EDITS, max_new_tokens=8)
    assert actual != random_lab.captions(paths[:3], EDITS, max_new_tokens=8)


def test_parse_tile_bounds_separates_images():
    prompt = "<global-img>a<row_1_col_1><row_1_col_2><global-img>b"
    assert parse_tile_bounds(prompt) == [(0, 0, 1, 1), (0, 0, 0.5, 1), (0.5, 0, 1, 1), (0, 0, 1, 1)]


@pytest.fixture(scope="module")
def smolvlm(lab):
    directory = lab.bundle.manifest.checkpoint.download_files()
    model = AutoModelForImageTextToText.from_pretrained(directory, dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(directory)
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": lab.prompt}]}]
    return model, processor, processor.apply_chat_template(chat, add_generation_prompt=True)


def test_smolvlm_matches_lab_caption_on_one_tile(lab, smolvlm, get_gallery_path):
    (model, processor, text), path = smolvlm, get_gallery_path("owl")
    edits = [Clamp(lab.search("bridge")[0].id, region=(0, 0.5, 1, 1))]
    inputs = processor(text=text, images=[read_image(path)], do_image_splitting=False, return_tensors="pt")
    with lab.apply_edits(model, edits):
        (actual,) = generate_captions(model, processor, inputs)
    assert actual == lab.caption(path, edits, max_new_tokens=8) != lab.caption(path, max_new_tokens=8)
    assert not {"generate", "forward"} & set(vars(model))


def test_region_maps_onto_each_tile(lab, smolvlm, get_gallery_path, monkeypatch):
    """The blocks are skipped, since only the geometry is tested."""
    model, processor, text = smolvlm
    image, blocks = read_image(get_gallery_path("owl")), model.model.vision_model.encoder.layers
    images = [[image.resize((200, 100))], [image.resize((100, 200))]]
    inputs = processor(
        text=[text] * 2, images=images, size={"longest_edge": 1024}, padding=True, return_tensors="pt"
    )
    center = lab.bundle.sae.norms.center
    monkeypatch.setattr(
        type(blocks[0]), "forward", lambda _, hidden, *args, **kwargs: center.expand_as(hidden)
    )

    def stop_at_edit_layer(_module, args):
        raise InterruptedError((args[0] != center).any(-1).reshape(-1, 32, 32))

    expected = torch.zeros(6, 32, 32, dtype=torch.bool)
    expected[0, :8, 16:] = expected[1, :8, :] = expected[3, :16, 8:] = True  # left, right; top
    expected[[2, 5], :8, 8:] = True  # the whole images
    with lab.apply_edits(model, [Clamp(962, 2, (0.25, 0, 1, 0.25))]):
        with blocks[10].register_forward_pre_hook(stop_at_edit_layer):
            for run_model in model, model.generate:
                with pytest.raises(InterruptedError) as caught:
                    run_model(**inputs)
                assert torch.equal(caught.value.args[0], expected)
        with pytest.raises(InputError, match="cannot be mapped onto 6 tiles"):
            model.get_image_features(inputs["pixel_values"])


@pytest.mark.slow
def test_default_tiling_is_steered(lab, smolvlm, get_gallery_path):
    model, processor, text = smolvlm
    inputs = processor(text=text, images=[read_image(get_gallery_path("owl"))], return_tensors="pt")
    with lab.apply_edits(model, [Clamp(962, region=(0, 0.2, 1, 1))]):
        ids = model.generate(**inputs, max_new_tokens=24)
    assert inputs["pixel_values"].shape[1] > 1 and "pool" in processor.decode(ids[0, -24:])
