"""The image panel. It reads cached patch activations, so it never waits for the model."""

from threading import Lock

from steerscope.dashboard.api.schemas import HeatmapRequest, ImageRequest, UploadPath
from steerscope.dashboard.api.serialization import Json, encode_data_url, encode_quantized, serialize_neurons
from steerscope.dashboard.api.steering import SteeringHandler
from steerscope.images import read_preview
from steerscope.lab import Lab

PREVIEW_SIZE = 640  # pixels
PATCH_NEURON_COUNT = 6

_decode_lock = Lock()  # decoding a large image takes a gigabyte, and previews bypass the queue


def create_preview(path: UploadPath) -> Json:
    """The upload at `path` as the model receives it. Browsers cannot display every supported format."""
    with _decode_lock:
        return {"url": encode_data_url(read_preview(path, PREVIEW_SIZE))}


def get_heatmap(lab: Lab, steering: SteeringHandler, request: HeatmapRequest) -> Json:
    """One neuron's heat map, on the scale of its top examples unless this image exceeds it."""
    activations = steering.get_patch_activations(request.get_image_path(lab))
    neuron, top_examples = lab.index.validate_id(request.neuron), lab.bundle.top_examples
    heatmap = activations.get_heatmap(neuron)
    maximum = float(heatmap.max())
    scale = float(top_examples.hottest[neuron] if top_examples else lab.bundle.scale[neuron])
    scale = max(maximum, scale)
    return {"heat": encode_quantized(heatmap, scale), "largest": maximum, "maximum": scale}


def get_patch_neurons(lab: Lab, steering: SteeringHandler, request: ImageRequest) -> Json:
    """The strongest neurons of each patch."""
    activations, index = steering.get_patch_activations(request.get_image_path(lab)), lab.index
    top_neurons = (
        index.get_top_neurons(activations.get_patch_activations(patch, len(index)), PATCH_NEURON_COUNT)
        for patch in range(activations.grid.patch_count)
    )
    return {"patches": list(map(serialize_neurons, top_neurons))}
