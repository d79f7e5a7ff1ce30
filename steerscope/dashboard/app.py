"""The Gradio app. The page in web/ renders itself; Gradio serves it, queues requests and receives uploads."""

import json
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gradio as gr
from gradio.utils import is_zero_gpu_space
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from steerscope.allocator import use_single_arena
from steerscope.bundle.bundle import GALLERY_DIRECTORY
from steerscope.dashboard.api.routes import create_routes
from steerscope.dashboard.api.serialization import get_file_url
from steerscope.dashboard.api.steering import SteeringHandler
from steerscope.dashboard.middleware import MAX_UPLOAD_MB, RouteAllowlistMiddleware
from steerscope.lab import Lab

WEB_DIRECTORY = Path(__file__).resolve().parent / "web"

QUEUE_DEPTH = 64
UPLOAD_TTL_SECONDS = 3600


def create_blocks(lab: Lab, steering: SteeringHandler) -> gr.Blocks:
    """The page, with one queued event that `steering` handles."""
    gr.set_static_paths([WEB_DIRECTORY, lab.bundle.directory / GALLERY_DIRECTORY])
    options = json.dumps({"maxUploadMb": MAX_UPLOAD_MB, "hasGpuQuota": is_zero_gpu_space()})

    def stream_responses(event: gr.EventData) -> Iterator[str]:
        yield from map(json.dumps, steering.stream_responses(event._data))

    with gr.Blocks(
        title="Steerscope", analytics_enabled=False, fill_width=True, delete_cache=(600, UPLOAD_TTL_SECONDS)
    ) as blocks:
        page: Any = gr.HTML(
            "",
            html_template=(WEB_DIRECTORY / "page.html").read_text(encoding="utf-8"),
            apply_default_css=False,
            js_on_load=f"""
                const gradio = {{ props, upload, watch, steer: (request) => trigger('steer', request) }};
                import(new URL({json.dumps(get_file_url(WEB_DIRECTORY / "main.js"))}, document.baseURI))
                    .then((main) => main.start(gradio, {options}));
            """,
        )
        listener = page.steer(
            stream_responses, outputs=page, trigger_mode="multiple", show_progress="hidden", api_name="steer"
        )
        listener.failure(None, js="() => { dispatchEvent(new Event('steerscope-refused')) }")
    # With a Space's id, Gradio's page adds a header that loads fonts and avatars from other hosts.
    blocks.space_id = None
    blocks.queue(max_size=QUEUE_DEPTH, api_open=False)
    return blocks


def create_plotly_route() -> Route:
    """Serve the `plotly` package's own script, so that the page needs no other host."""
    package_files = StaticFiles(packages=[("plotly", "package_data")])

    async def get_script(request: Request) -> Response:
        response = await package_files.get_response("plotly.min.js", request.scope)
        response.headers["Cache-Control"] = "no-cache"  # revalidate, since an upgrade keeps the URL
        return response

    return Route("/static/plotly.min.js", get_script)


def launch_dashboard(lab: Lab, host: str | None = None, port: int | None = None) -> None:
    """Serve `lab` until interrupted. Without `host`, Gradio listens on localhost, except on a Space."""
    use_single_arena()  # any of Gradio's threads may run the model, and each would keep its buffers
    allowed_files = {path.as_posix() for path in (*WEB_DIRECTORY.iterdir(), *map(Path, lab.gallery))}
    middleware = [Middleware(RouteAllowlistMiddleware, allowed_files=allowed_files)]
    stylesheet_urls = map(get_file_url, sorted(WEB_DIRECTORY.glob("*.css")))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that SIGTERM also deletes the uploads
    # Gradio's default directory is readable by other users, and every other Gradio app would serve its files.
    with TemporaryDirectory(prefix="steerscope-") as upload_directory:
        os.environ.update(GRADIO_ANALYTICS_ENABLED="False", GRADIO_TEMP_DIR=upload_directory)
        steering = SteeringHandler(lab)
        routes, blocks = create_routes(lab, steering), create_blocks(lab, steering)
        steering.start_loading()
        blocks.launch(
            server_name=host,
            server_port=port,
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]),
            head="".join(f'<link rel="stylesheet" href="{url}">' for url in stylesheet_urls),
            favicon_path=WEB_DIRECTORY / "icon.svg",
            max_file_size=f"{MAX_UPLOAD_MB}mb",
            footer_links=[],
            run_history=False,
            ssr_mode=False,
            app_kwargs={"middleware": middleware, "routes": [*routes, create_plotly_route()]},
        )
