"""Files, images and activations as the JSON values of a response."""

import base64
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from PIL import Image

from steerscope.results import Neuron

Json = dict[str, Any]


def get_file_url(path: Path) -> str:
    return f"gradio_api/file={quote(path.as_posix())}"


def encode_data_url(image: Image.Image) -> str:
    image.save(buffer := BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def encode_quantized(values: np.ndarray, maximum: float, dtype: str = "u1") -> str:
    """`values` in base64, as unsigned integers of `dtype` whose largest value represents `maximum`."""
    quantized = np.rint(np.iinfo(dtype).max * values / (maximum or 1))
    return base64.b64encode(quantized.astype(dtype).tobytes()).decode()


def serialize_neurons(neurons: list[Neuron]) -> list[tuple[int, float]]:
    return [(neuron.id, round(neuron.activation, 3)) for neuron in neurons]
