"""One clamped caption without Steerscope: `stock_script.py IMAGE MODEL_DIRECTORY SAE_DIRECTORY NEURON`.

It is for the shipped bundle: SmolVLM, layer 10, and 64 active neurons.
"""

import sys
from typing import Any

import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText, AutoProcessor


@torch.inference_mode()
def main(image: str, model_directory: str, sae_directory: str, neuron_id: str) -> None:
    model: Any = AutoModelForImageTextToText.from_pretrained(model_directory, dtype=torch.float32)
    processor, neuron = AutoProcessor.from_pretrained(model_directory), int(neuron_id)
    sae = load_file(f"{sae_directory}/sae_weights.safetensors") | load_file(
        f"{sae_directory}/statistics.safetensors"
    )
    sae = {name: value.float() for name, value in sae.items()}

    def clamp_neuron(_: Any, __: Any, hidden: torch.Tensor) -> torch.Tensor:
        top = (hidden @ sae["W_enc"] + sae["b_enc"]).topk(64, sorted=False)
        current = (top.values.relu() * (top.indices == neuron)).sum(-1)
        is_inlier = (hidden - sae["centre"]).norm(dim=-1) < 3 * sae["median"]
        return hidden + ((sae["scale"][neuron] - current) * is_inlier)[..., None] * sae["W_dec"][neuron]

    model.model.vision_model.encoder.layers[9].register_forward_hook(clamp_neuron)
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Caption this image."}]}]
    text = processor.apply_chat_template(chat, add_generation_prompt=True)
    inputs = processor(text=text, images=[Image.open(image)], do_image_splitting=False, return_tensors="pt")
    ids = model.generate(**inputs, do_sample=False, max_new_tokens=32)
    print(processor.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip())


if __name__ == "__main__":
    main(*sys.argv[1:])
