"""The endpoints that do not run the model. They bypass Gradio's queue, so the map never waits for it.

Gradio's own `server_functions` cannot serve them: on ZeroGPU, `spaces` fails on each such request.
"""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Annotated, Any

from fastapi import Body
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.middleware.gzip import GZipMiddleware

from steerscope.dashboard.api import export, gallery_map, images, neurons, overview, study
from steerscope.dashboard.api.errors import format_error_message
from steerscope.dashboard.api.schemas import parse_body
from steerscope.dashboard.api.serialization import Json
from steerscope.dashboard.api.steering import SteeringHandler
from steerscope.lab import Lab


def create_routes(lab: Lab, steering: SteeringHandler) -> list[APIRoute]:
    """A `POST /api/NAME` route for each endpoint, which the page calls by that name."""
    handlers: dict[str, Callable[..., Json]] = {
        "overview": partial(overview.get_overview, lab, overview.compute_map_points(lab)),
        "map": gallery_map.create_layers_handler(lab),
        "search": partial(neurons.search_neurons, lab),
        "columns": partial(neurons.get_activation_columns, lab),
        "neuron": partial(neurons.get_neuron_details, lab),
        "switch_off": partial(neurons.find_neurons_to_ablate, lab),
        "preview": images.create_preview,
        "heat": partial(images.get_heatmap, lab, steering),
        "patches": partial(images.get_patch_neurons, lab, steering),
        "restore": partial(export.restore_link, lab),
        "export": partial(export.export_request, lab),
        "status": steering.get_status,
        "drop": steering.cancel_request,
        "study": partial(study.get_study, lab),
        "renders": study.render_sweep_images,
    }
    return [_create_route(name, handler) for name, handler in handlers.items()]


def _create_route(name: str, handler: Callable[..., Json]) -> APIRoute:
    """The annotation of the handler's parameter, if it has one, is the schema of the request's body."""
    adapters = [TypeAdapter(parameter.annotation) for parameter in signature(handler).parameters.values()]

    def handle_request(body: Annotated[Any, Body()] = None) -> JSONResponse:
        try:
            return JSONResponse(handler(*(parse_body(adapter, body) for adapter in adapters)))
        except Exception as error:
            return JSONResponse({"error": format_error_message(error)})

    route = APIRoute(f"/api/{name}", handle_request, methods=["POST"], name=name)
    route.app = GZipMiddleware(route.app, minimum_size=2**16, compresslevel=1)
    return route
