"""Gradio apps, empty or with the map of a bundle: `python -m benchmarks.speed.baseline_apps [BUNDLE]`."""

import sys
from itertools import cycle
from typing import Any

import gradio as gr


def add_plot(bundle: str) -> None:
    from plotly import graph_objects

    from steerscope import Lab

    lab = Lab.load(bundle)
    neurons, (x, y) = cycle(range(len(lab.index))), lab.bundle.embedding.positions.T
    scatter = graph_objects.Scattergl if len(x) > 1000 else graph_objects.Scatter

    def create_figure() -> Any:
        colors = lab.index.get_gallery_activations(next(neurons)).tolist()
        return graph_objects.Figure(scatter(x=x, y=y, mode="markers", marker={"color": colors}))

    plot = gr.Plot(create_figure())
    gr.Button(elem_id="next").click(create_figure, outputs=plot, queue=False, show_progress="hidden")


def main(bundle: str | None = None) -> None:
    with gr.Blocks(analytics_enabled=False) as blocks:
        if bundle:
            add_plot(bundle)
        gr.HTML("<p id='empty'>Ready</p>")
    blocks.launch(theme=gr.themes.Base(font=["sans-serif"], font_mono=["monospace"]), ssr_mode=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
