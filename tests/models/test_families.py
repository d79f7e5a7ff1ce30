"""Each vision-language family, split by the runner, against stock transformers."""

from copy import copy
from functools import partial

import pytest
import torch
from PIL import Image
from torch.nn import functional as F
from transformers import AutoModelForImageTextToText

from steerscope.errors import InputError
from steerscope.models.device import autocast_bf16
from steerscope.models.generation import generate_captions, generate_tokens
from steerscope.models.kv_cache import DynamicDecoder, StaticDecoder
from steerscope.models.loading import load_vlm
from steerscope.models.requests import Question
from steerscope.models.scoring import compute_token_log_probs, compute_word_log_probs
from steerscope.steering.runner import ModelRunner
from tests.models.checkpoints import load_stock_processor, resolve_checkpoint

CASES = [
    ("paligemma", None),  # the real checkpoint, whenever it can be downloaded
    ("smolvlm", None),
    pytest.param(("smolvlm", "eager"), marks=pytest.mark.slow),
    ("gemma", None),
    ("gemma", "eager"),
    ("gemma2", None),
    ("gemma2", "eager"),
    pytest.param(("smolvlm2", None), marks=pytest.mark.slow),
    ("gemma2-window", None),
    ("gemma2-window", "eager"),
    ("gemma3-tiny", None),
    ("gemma3-tiny", "eager"),
    ("gemma3-window", None),
    ("gemma3-window", "eager"),
    ("llava-tiny", None),
    ("llava-tiny", "eager"),
    ("llava-window", None),
]


class ModelPair:
    """Our model, and a stock one that its own processor feeds."""

    def __init__(self, checkpoint, attention):
        self.model = load_vlm(checkpoint, attention=attention)
        self.runner = ModelRunner(self.model, self.model.depth - 2)
        directory = checkpoint.download_files()
        self.stock = AutoModelForImageTextToText.from_pretrained(
            directory, dtype=torch.float32, attn_implementation=attention
        )
        self.processor = load_stock_processor(directory)
        self.model_type = self.stock.config.model_type
        self.stock_tower = self.stock.get_encoder("image")

    def create_inputs(self, images, prompts):
        options = {"return_tensors": "pt", "padding": True, "padding_side": "left"}
        if self.model_type == "paligemma":
            batch = self.processor(text=[f"<image>{prompt}" for prompt in prompts], images=images, **options)
            return {name: value for name, value in batch.items() if name != "labels"}
        chats = [
            [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": p}]}] for p in prompts
        ]
        text = self.processor.apply_chat_template(chats, add_generation_prompt=True)
        if self.model_type == "llava":  # a square image is not cropped
            images = [
                image.resize((self.model.image_size,) * 2, Image.Resampling.BICUBIC) for image in images
            ]
        elif self.model_type == "gemma3":  # its template has the BOS token
            options["add_special_tokens"] = False
        else:
            options["do_image_splitting"] = False
        return self.processor(text=text, images=[[image] for image in images], **options)

    def encode_answer(self, text):
        """The tokens of `text` where it follows the end of the template."""
        ending = {"paligemma": "\n", "gemma3": "model\n", "llava": "ASSISTANT:"}.get(
            self.model_type, "Assistant:"
        )
        answer = text if ending.endswith("\n") else f" {text}"
        encode = partial(self.processor.tokenizer.encode, add_special_tokens=False)
        return encode(ending + answer)[len(encode(ending)) :]

    def generate_stock_captions(self, images, prompts, max_new_tokens):
        inputs = self.create_inputs(images, prompts)
        ids = self.stock.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False)
        texts = self.processor.batch_decode(ids[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return [text.strip() for text in texts]

    @torch.no_grad()
    def compute_stock_log_prob(self, image, prompt, answer_ids):
        """One token at a time, so that no token can attend to a later one."""
        inputs, total = dict(self.create_inputs([image], [prompt])), 0.0
        for token in answer_ids:
            total += float(self.stock(**inputs).logits[0, -1].log_softmax(-1)[token])
            token_type = int(self.model_type == "paligemma")  # the causal one
            for name, value in {
                "input_ids": token,
                "attention_mask": 1,
                "token_type_ids": token_type,
            }.items():
                if name in inputs:
                    inputs[name] = F.pad(inputs[name], (0, 1), value=value)
        return total


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0]}-{case[1] or 'default'}")
def pair(request, tmp_path_factory):
    family, attention = request.param
    try:
        checkpoint = resolve_checkpoint(family, tmp_path_factory)
    except InputError as error:
        if family != "paligemma":
            raise
        pytest.skip(str(error))
    return ModelPair(checkpoint, attention)


@pytest.fixture(scope="module")
def images(get_gallery_path):
    return [Image.open(get_gallery_path(name)).convert("RGB") for name in ("cheetah", "eiffel-tower-1")]


@pytest.fixture(scope="module")
def activations(pair, images):
    return pair.runner.forward_to_layer(pair.model.preprocess_images(images)).cpu()


@pytest.fixture(scope="module")
def tokens(pair, activations):
    return pair.runner.forward_from_layer(activations).tokens


def test_captions_match_padded_stock_generation(pair, images, tokens):
    prompts = [pair.model.default_prompt, "answer en what is the object on the grass"]
    rows = zip(tokens.split(1), prompts, strict=True)
    captions = [generate_captions(pair.model, row, prompt, 16)[0] for row, prompt in rows]
    assert captions == pair.generate_stock_captions(images, prompts, 16)
    assert all(captions) and captions[0] != captions[1]


def test_batched_captions_match_single_captions(pair, tokens):
    model, prompt = pair.model, pair.model.default_prompt
    expected = [generate_captions(model, row, prompt, 32)[0] for row in tokens.split(1)]
    assert generate_captions(model, tokens, prompt, 32) == expected


def test_drafts_save_passes_and_keep_answer(pair, tokens):
    model = pair.model

    def generate_with_drafts(*drafts):
        passes = []
        with pytest.MonkeyPatch.context() as patch:  # a hook would miss the replays of a CUDA graph
            for decoder in (DynamicDecoder, StaticDecoder):

                def predict_tokens(self, ids, original=decoder.predict_tokens):
                    passes.append(ids)
                    return original(self, ids)

                patch.setattr(decoder, "predict_tokens", predict_tokens)
            steps = list(generate_tokens(model, tokens[:1], model.default_prompt, 10, drafts))
        return steps, 1 + len(passes)

    steps, pass_count = generate_with_drafts()
    (answer,), wrong_ids = steps[-1], model.encode_text(" the")
    drafted_steps, drafted_pass_count = generate_with_drafts(answer * 3)
    assert drafted_steps == steps and drafted_pass_count <= 2 and pass_count <= len(answer)
    assert generate_with_drafts(answer[:3] + wrong_ids + answer[3:])[0] == steps
    assert generate_with_drafts(wrong_ids * 2, answer[::-1], answer)[0] == steps


def test_layer_matches_hidden_states(pair, images, activations):
    pixels = pair.create_inputs(images[:1], ["caption en"])["pixel_values"].flatten(0, -4)
    with torch.no_grad():
        hidden_states = pair.stock_tower(pixels, output_hidden_states=True).hidden_states
    actual = activations[:1]
    grid = pair.model.patch_grid
    assert actual.shape[1] == grid.prefix_token_count + grid.patch_count
    assert (actual - hidden_states[pair.runner.layer]).norm() < 1e-4 * actual.norm()
    pooled = pair.runner.forward_from_layer(actual).pooled
    expected = hidden_states[-2][:, 1:] if pair.model_type == "llava" else hidden_states[-1]
    torch.testing.assert_close(pooled, expected.mean(1), atol=1e-3, rtol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("block_count_after_edit", [0, 2])
def test_edit_matches_forward_hook(pair, images, block_count_after_edit):
    model, prompt = pair.model, pair.model.default_prompt
    runner = ModelRunner(model, model.depth - block_count_after_edit)
    hidden = runner.forward_to_layer(model.preprocess_images(images[:1])).cpu()
    delta = hidden.std() * torch.randn(hidden.shape, generator=torch.Generator().manual_seed(0))
    inputs, block = pair.create_inputs(images[:1], [prompt]), model.get_blocks(pair.stock)[runner.layer - 1]
    unedited = pair.stock(**inputs).logits[0, -1]
    # LLaVA reads `hidden_states`, which transformers records in a hook of its own.
    with block.register_forward_hook(lambda _, __, output: output + delta, prepend=True):
        expected = pair.stock(**inputs).logits[0, -1]
    tokens = runner.forward_from_layer(hidden + delta).tokens
    torch.testing.assert_close(
        model.run_prompt(tokens, prompt, [[]]).logits[0, -1].cpu(), expected, atol=2e-3, rtol=0
    )
    assert (expected - unedited).abs().max() > 0.05


def test_prefix_tree_scores_match_stock_scores(pair, images, tokens, monkeypatch):
    outputs, run_tower = [], pair.stock_tower.forward

    def run_tower_once(*arguments, **options):
        """Every stock pass below has the same image."""
        outputs[:] = outputs or [run_tower(*arguments, **options)]
        return copy(outputs[0])

    monkeypatch.setattr(pair.stock_tower, "forward", run_tower_once)
    questions = [Question("what is it", ("small", "very large"), "a"), Question("caption en", ("small",))]

    def compute_stock_score(question, text):
        ids = pair.encode_answer(text.strip())
        return torch.tensor(pair.compute_stock_log_prob(images[1], question.prompt, ids), dtype=torch.float64)

    for question, actual in zip(
        questions, compute_word_log_probs(pair.model, tokens, questions), strict=True
    ):
        prefix_score = compute_stock_score(question, question.prefix) if question.prefix else 0
        expected = [
            sum(
                (compute_stock_score(question, f"{question.prefix} {case}") - prefix_score).exp()
                for case in (word, word.capitalize())
            )
            for word in question.words
        ]
        torch.testing.assert_close(actual[1].double(), torch.stack(expected).log(), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("use_bf16", "tolerance"), [(False, 1e-3), (True, 0.3)])
def test_packed_weights_give_stock_gradients(pair, activations, use_bf16, tolerance):
    answer_ids = pair.model.encode_text(pair.model.answer_separator + "cat")
    hidden = activations[:1].clone().requires_grad_()

    def compute_gradient(model):
        tokens = ModelRunner(model, pair.runner.layer).forward_from_layer(hidden).tokens
        (log_probs,) = compute_token_log_probs(model, tokens, model.default_prompt, [answer_ids])
        return torch.autograd.grad(log_probs.sum(), hidden)[0]

    expected = compute_gradient(type(pair.model)(pair.stock, pair.processor))
    with autocast_bf16(pair.model.device, use_bf16):
        assert (compute_gradient(pair.model) - expected).norm() < tolerance * expected.norm()


def test_prompt_rejects_reserved_token(pair, tokens):
    placeholder = pair.processor.tokenizer.convert_ids_to_tokens(pair.stock.config.image_token_id)
    with pytest.raises(InputError, match=f"Remove {placeholder}"):
        generate_captions(pair.model, tokens[:1], f"what is {placeholder}", 4)
