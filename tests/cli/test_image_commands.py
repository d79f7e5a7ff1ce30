import json
import os
import shutil
import sys
from dataclasses import asdict

import pytest

from steerscope import Clamp, Lab, Swap
from steerscope.cli import main
from steerscope.results import result_to_json


def test_caption_and_neurons_match_lab(lab, get_gallery_path, capsys):
    image = str(get_gallery_path("duck"))
    main(["neurons", image, "--top", "3", "--json"])
    (result,) = json.loads(capsys.readouterr().out)
    assert [neuron["id"] for neuron in result["neurons"]] == [neuron.id for neuron in lab.neurons(image, 3)]

    main(["caption", image, "--clamp", "12=-0.5", "--swap", "size=large", "--rank", "8", "--json"])
    (result,), edits = json.loads(capsys.readouterr().out), [Swap("size", "large", 8), Clamp(12, -0.5)]
    assert (result["caption"], result["probe"]) == (
        lab.caption(image, edits),
        result_to_json(lab.probe(image, edits)),
    )
    assert result["probe"]["size"]["large"] is None and result["concepts"] == lab.probe_concepts(image, edits)


def test_search_strengths_and_explain_match_lab(tiny_bundle, capsys):
    lab = Lab.load(tiny_bundle)
    image, neuron = lab.gallery[2], lab.neurons(lab.gallery[2])[0].id

    def run_json(line):
        main([*line.split(), "--bundle", str(tiny_bundle)])
        assert capsys.readouterr().out.strip()
        main([*line.split(), "--bundle", str(tiny_bundle), "--json"])
        return json.loads(capsys.readouterr().out)

    assert run_json("search --sort frequent --top 3") == list(map(asdict, lab.ranked_neurons("frequent", 3)))
    assert [row["share"] for row in run_json("search --subspace size")] == [
        overlap for _, overlap in lab.in_subspace("size")
    ]
    (sweep,) = run_json(f"strengths --gallery 2 --neuron {neuron} --strengths 0,9 --clamp {neuron}@0,0,.5,1")
    expected = [lab.caption(image, [Clamp(neuron, strength, (0, 0, 0.5, 1))]) for strength in (0, 9)]
    assert [step["caption"] for step in sweep["captions"]] == expected
    word = next(word for word in image.caption.split() if word.strip("<>").isalnum())
    (explanation,) = run_json(f"explain --gallery 2 --word {word}")
    assert explanation["causes"] == list(map(asdict, lab.explain(image, word).causes))


def test_explain_lists_edits_as_causes(tiny_bundle, capsys):
    lab = Lab.load(tiny_bundle)
    image, neuron = lab.gallery[2], lab.neurons(lab.gallery[2])[0].id
    edits = [Swap("size", "large", 4), Clamp(neuron, 50)]
    words = (word for word in lab.caption(image, edits).split() if word.strip("<>").isalnum())
    word = next(
        it for it in words if edits[1] in [cause.edit for cause in lab.explain(image, it, edits).causes]
    )
    options = f"explain --gallery 2 --swap size=large --rank 4 --clamp {neuron}=50 --word {word} --bundle"
    main([*options.split(), str(tiny_bundle)])
    assert f"clamp {neuron}=50" in capsys.readouterr().out
    main([*options.split(), str(tiny_bundle), "--json"])
    (result,) = json.loads(capsys.readouterr().out)
    assert result["causes"] == list(map(asdict, lab.explain(image, word, edits).causes))


def test_caption_batches_match_single_images(tiny_bundle, image_directory, capsys):
    paths, reference_lab = list(map(str, sorted(image_directory.iterdir())[:11])), Lab.load(tiny_bundle)
    expected = [reference_lab.caption(path, [Swap("size", "large", 2)]) for path in paths]
    assert Lab.load(tiny_bundle).captions(paths, iter([Swap("size", "large", 2)])) == expected
    main(["caption", *paths, "--swap", "size=large", "--rank", "2", "--bundle", str(tiny_bundle), "--json"])
    assert [result["caption"] for result in json.loads(capsys.readouterr().out)] == expected
    assert len(set(expected)) > 1


def test_caption_skips_unreadable_image(lab, get_gallery_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["caption", "missing.jpg", str(get_gallery_path("duck"))])
    output = capsys.readouterr()
    assert "no file at 'missing.jpg'" in output.err
    assert output.out == f"{get_gallery_path('duck')}: {lab.caption(get_gallery_path('duck'))}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such a file name")
def test_output_decodes_file_name_that_is_not_utf8(tiny_bundle, get_gallery_path, tmp_path, capsys):
    path = shutil.copy(get_gallery_path("cat"), tmp_path / os.fsdecode(b"caf\xe9.webp"))
    main(["neurons", str(path), "--bundle", str(tiny_bundle)])
    assert "café.webp" in capsys.readouterr().out
