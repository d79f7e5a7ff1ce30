"""Recoloring a large map, on its canvas and in Plotly: `python -m benchmarks.map_frames [REPEAT_COUNT]`.

The gallery is the shipped one, repeated ten times by default.
"""

import sys
from statistics import median

from playwright.sync_api import Page

from benchmarks.speed.dashboard import APP_COMMAND, IS_DONE, create_large_bundle, launch_browser, open_page
from steerscope import Lab

RECOLOR_COUNT = 20
SET_UP = f"""async () => {{
    window.map = document.querySelector("#map").drawing;
    const rows = [...document.querySelectorAll("#neuron-list li[data-id]")].slice(0, {RECOLOR_COUNT + 1});
    const requests = rows.map((row) => map.state.activationCache.getActivations(+row.dataset.id));
    window.columns = (await Promise.all(requests)).map(({{ values }}) => values);
    window.recolor = (values) => map.setValues(values);
    map.canvas.scrollIntoView();
}}"""
# The same view and thumbnails. Unlike the canvas, it draws no words and keeps its thumbnails.
SET_UP_PLOTLY = """async (type) => {
    const { positions, viewport, painter, gallery, canvas } = map;
    const [x, y] = [0, 1].map((axis) => viewport.project(positions).map((point) => point[axis]));
    const images = painter.thumbnails.map(({ index, point, size }) => ({
        source: gallery[index].url, x: point[0], y: point[1], sizex: size, sizey: size, xref: "x", yref: "y",
    }));
    const [width, height] = painter.size, margin = { l: 0, r: 0, t: 0, b: 0 };
    const [xaxis, yaxis] = [[0, width], [height, 0]].map((range) => ({ range, visible: false }));
    window.plot ??= canvas.parentElement.appendChild(document.createElement("div"));
    canvas.style.visibility = "hidden";
    const trace = { type, x, y, mode: "markers", marker: { color: columns[0], size: 4 } };
    await Plotly.newPlot(plot, [trace], { width, height, margin, xaxis, yaxis, images });
    window.recolor = (values) => Plotly.restyle(plot, { "marker.color": [values] });
    return type === "scatter" || Boolean(plot.querySelector("canvas") && !plot.querySelector(".no-webgl"));
}"""
# To the start of the frame after the one that has the new colors.
TIME_RECOLOR = """async (index) => {
    const start = performance.now();
    await recolor(columns[index]);
    await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return performance.now() - start;
}"""


def print_recolor_times(page: Page, label: str) -> None:
    """The main thread's CPU time depends less on the machine's load, but leaves out the GPU process."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")

    def read_thread_time() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return float(next(1000 * metric["value"] for metric in metrics if metric["name"] == "ThreadTime"))

    wall_times, cpu_times = [], []
    for index in range(RECOLOR_COUNT + 1):
        page.wait_for_function("map.painter.bitmapCache.isIdle")
        start = read_thread_time()
        wall_times.append(page.evaluate(TIME_RECOLOR, index))
        cpu_times.append(read_thread_time() - start)
    print(f"| {label} | {median(wall_times[1:]):.0f} ms | {median(cpu_times[1:]):.0f} ms |", flush=True)


def main(repeat_count: str = "10") -> None:
    with (
        create_large_bundle(Lab.load().bundle, int(repeat_count)) as directory,
        launch_browser() as browser,
        open_page(browser, APP_COMMAND, directory) as page,
    ):
        page.wait_for_function(IS_DONE)
        page.evaluate(SET_UP)
        print("| Renderer | Elapsed | Main thread |\n|---|--:|--:|")
        print_recolor_times(page, "Canvas, dots")
        page.click("#zoom-in")
        print_recolor_times(page, "Canvas, thumbnails")
        page.add_script_tag(url="static/plotly.min.js")
        for trace_type in ("scatter", "scattergl"):
            if page.evaluate(SET_UP_PLOTLY, trace_type):
                print_recolor_times(page, f"Plotly `{trace_type}`, thumbnails")
            else:
                print(f"| Plotly `{trace_type}` | no WebGL | |")


if __name__ == "__main__":
    main(*sys.argv[1:])
