"""Results in a notebook, and the kinds of image that it passes."""

import os
import pickle
from dataclasses import asdict, replace

import nbformat
import numpy as np
import pytest
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter
from nbclient import NotebookClient

from scripts.support.processes import ROOT
from steerscope import Clamp, InputError, Lab
from steerscope.images import read_image

MARKUP = "<img src=x onerror=alert(1)>"


def render_html(result):
    return BeautifulSoup(DisplayFormatter().format(result)[0]["text/html"], "html.parser")


def test_neurons_display_with_pictures():
    lab = Lab.load()
    neurons = lab.search("bridge", 3)
    assert len(render_html(neurons)("img")) == 12 and len(render_html(neurons[0])("img")) == 4
    summary = lab.portrait(neurons[0].id)
    assert len(render_html(summary)("img")) == 2 * len(summary.examples)
    assert "The first 50 of" in render_html(lab.named_neurons()).text
    assert pickle.loads(pickle.dumps(neurons)) == neurons and "_example_paths" not in asdict(neurons[0])


def test_heat_map_displays_and_stays_an_array(random_lab, paths):
    heat = random_lab.heat(paths[0], random_lab.neurons(paths[0], 1)[0].id)
    assert len(render_html(heat)("img")) == 1
    assert type(heat.max()) is np.float32 and type(heat * 2) is np.ndarray
    assert "text/html" not in DisplayFormatter().format(heat[0])[0]


def test_text_is_escaped(random_lab, paths):
    stream = random_lab.compare(paths[0], [Clamp(3)], max_new_tokens=4)
    assert random_lab.caption(paths[0], [Clamp(3)], max_new_tokens=4) in render_html(stream).text
    *_, comparison = random_lab.compare(paths[0], [Clamp(3)], max_new_tokens=4)
    explanation = random_lab.explain(paths[0], 0, top=2, max_new_tokens=4)
    assert len(render_html(explanation)("img")) == 2
    for result in (
        replace(random_lab.neurons(paths[0])[0], name=MARKUP),
        replace(comparison, steered=replace(comparison.steered, caption=MARKUP)),
        replace(explanation, word=MARKUP, caption_without=MARKUP),
        random_lab.evaluate([MARKUP], []),
    ):
        html = render_html(result)
        assert MARKUP in html.text and not html("img")


def test_arrays_and_bytes_match_path(random_lab, paths):
    pixels, expected = np.asarray(read_image(paths[0])), random_lab.neurons(paths[0])
    opaque = np.dstack([pixels, np.full(pixels.shape[:2], 255)])
    for image in pixels, pixels / 255, opaque, paths[0].read_bytes():
        assert random_lab.neurons(image) == expected


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 8, 8), np.uint8), r"shape is \(3, 8, 8\)"),
        (np.full((8, 8, 3), 200.0), "not within 0 to 1"),
        (np.full((8, 8), np.nan), "not within 0 to 1"),
        (np.full((8, 8), -1), "not within 0 to 255"),
        (np.array([["a"]]), "not a number"),
        (b"text", "is not a JPEG"),
    ],
)
def test_ambiguous_image_is_rejected(random_lab, image, message):
    with pytest.raises(InputError, match=message):
        random_lab.neurons(image)


@pytest.mark.slow
def test_example_notebook_removes_its_cue(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    notebook = nbformat.read(ROOT / "examples" / "spurious_cue.ipynb", 4)
    check = (
        "change = result.summary[f'mentions_{WORD}'].change_over_random; assert change['high'] < 0, change"
    )
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    NotebookClient(notebook, timeout=900).execute()
    outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("<img" in output.get("text/html", "") for output in outputs) >= 3
