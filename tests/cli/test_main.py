"""Parsing, exit statuses and error messages."""

import sys

import pytest

from scripts.support.processes import ROOT, run_command
from steerscope import Clamp, InputError, Lab
from steerscope.cli import main
from steerscope.models.config import DeviceConfig
from steerscope.sae.config import SAETrainingConfig
from steerscope.steering.config import AlignmentConfig


class InterceptedCall(Exception):
    pass


@pytest.fixture
def intercept_call(monkeypatch):
    """Run a command line until it calls the function `target`. Return that call's arguments and keywords."""

    def raise_call(*arguments, **keywords):
        raise InterceptedCall(arguments, keywords)

    def run_until(target, line):
        monkeypatch.setattr(target, raise_call)
        with pytest.raises(InterceptedCall) as call:
            main(line.split())
        return call.value.args

    return run_until


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("README.md", "'README.md' is not a JPEG"),
        ("CAT --clamp 99999=1", "neuron must be from 0 to 6143, got 99999"),
        ("CAT --clamp cat", "not NEURON=STRENGTH"),
        ("CAT --clamp 3=nan", "strength must be a number"),
        ("CAT --swap size=large --rank 500", "rank must be from 0 to 120"),
        ("CAT --clamp 3=1@0,0,2,1", "region must be a box"),
        ("CAT --off xyzzy", "No neuron matches 'xyzzy'"),
        ("--gallery 500", "gallery index must be from 0 to 499, got 500"),
        ("", "Give an image"),
        ("CAT --rank 5", "add --swap"),
        ("CAT --bundle assets --model paligemma", "made for HuggingFaceTB"),
        ("CAT --layer 3", "made for layer 10"),
        ("CAT --bundle tests", "not a bundle"),
        ("CAT --device tpu", "got 'tpu'"),
        ("CAT --dtype int8", "got 'int8'"),
    ],
)
def test_invalid_input_fails_with_one_line(get_gallery_path, options, message, capfd, monkeypatch):
    monkeypatch.chdir(ROOT)
    with pytest.raises(SystemExit) as failure:
        main(
            [
                "caption",
                *(str(get_gallery_path("cat")) if word == "CAT" else word for word in options.split()),
            ]
        )
    code, output = failure.value.code, capfd.readouterr()
    assert code and not output.out
    (line,) = (output.err + (code if isinstance(code, str) else "")).splitlines()
    assert message in line


@pytest.mark.parametrize(("options", "status"), [("--rank 5", 1), ("--rank five", 2)])
def test_process_prints_one_line_to_stderr(options, status):
    result = run_command("caption", *options.split())
    assert (result.returncode, result.stdout) == (status, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith("steerscope") and "--rank" in line


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Missing command"),
        ("unknown", "'unknown'"),
        ("--install-completion", "--install-completion"),
        ("build --images images", "--out"),
        ("search --sort best", "'best'"),
        ("caption --swap size", "not ATTRIBUTE=CLASS"),
        ("strengths --neuron 1 --strengths 1,x", "not a list of strengths"),
        ("kstar --attribute size --layer last", "'last'"),
        ("kstar --attribute size --categorical --circular", "not allowed with"),
        ("sweep --attribute size --json --csv", "not allowed with"),
    ],
)
def test_usage_error_exits_with_2(line, message, capsys):
    with pytest.raises(SystemExit) as failure:
        main(line.split())
    (error_line,) = capsys.readouterr().err.splitlines()
    assert failure.value.code == 2 and message in error_line


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (KeyboardInterrupt(), 130),
        (OSError("disk full"), "steerscope: disk full"),
        (
            InputError("'overwrite' has no `file`: pass `overwrite`, `output_directory` or `eval_images`."),
            "steerscope: 'overwrite' has no `file`: pass --replace, --out or --eval-images.",
        ),
        (InputError("Pass `train_images`."), "steerscope: Pass `train_images`."),  # not an option of `name`
    ],
)
def test_exception_becomes_exit_code(error, code, monkeypatch):
    def raise_error(*arguments, **keywords):
        raise error

    monkeypatch.setattr(Lab, "load", raise_error)
    with pytest.raises(SystemExit) as failure:
        main(["name", "--bundle", "example"])
    assert failure.value.code == code


def test_help_keeps_brackets_and_imports_no_torch():
    code = "import sys, steerscope.cli; steerscope.cli.main(['caption', '-h']); print('torch' in sys.modules)"
    output = run_command("-c", code, program=[sys.executable]).stdout
    assert "NEURON[=STRENGTH][@LEFT,TOP,RIGHT,BOTTOM]" in output and output.endswith("False\n")


def test_values_may_start_with_dash_between_images(intercept_call):
    line = (
        "strengths --clamp 12=-0.5@0,0,.5,1 a.png --prompt=--x --neuron 3 b.png --strengths -1,0 --clamp 3=2"
    )
    (_, image, neuron, strengths, edits, prompt, _), _ = intercept_call("steerscope.Lab.sweep", line)
    assert (image, neuron, strengths, prompt) == ("a.png", 3, [-1, 0], "--x")
    assert edits == (Clamp(12, -0.5, (0, 0, 0.5, 1)), Clamp(3, 2))


@pytest.mark.parametrize(("value", "expected"), [("example", "example"), ("", None)])
def test_environment_sets_bundle_and_model(value, expected, intercept_call, monkeypatch):
    monkeypatch.setenv("STEERSCOPE_BUNDLE", value)
    monkeypatch.setenv("STEERSCOPE_MODEL", value)
    (bundle,), keywords = intercept_call("steerscope.Lab.load", "serve")
    assert bundle == keywords["model"] == expected
    assert intercept_call("steerscope.Lab.load", "serve --bundle other")[0] == ("other",)

    (model,), keywords = intercept_call("steerscope.study.sweep", "sweep --attribute size")
    assert model is None and keywords["bundle"] is None
    assert intercept_call("steerscope.study.kstar", "kstar --attribute size")[0] == ("smolvlm",)
    (config,), _ = intercept_call("steerscope.build.pipeline.build_bundle", "build --images a --out b")
    assert config.model == "smolvlm"


@pytest.mark.parametrize(
    ("line", "target"),
    [
        *((line, "Lab.load") for line in ("serve", "search", "neurons", "caption", "publish me/bundle")),
        ("strengths --neuron 1", "Lab.load"),
        ("explain --word cat", "Lab.load"),
        ("kstar --attribute size", "study.kstar"),
        ("sweep --attribute size", "study.sweep"),
    ],
)
def test_device_options_reach_library(line, target, intercept_call):
    _, keywords = intercept_call(f"steerscope.{target}", f"{line} --device cuda:1 --dtype float16")
    assert (keywords["device"], keywords["dtype"]) == ("cuda:1", "float16")


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("name --model smolvlm", "build.labeling.add_names"),
        ("attribute --attribute size", "study.add_attribute.add_attribute"),
        ("align --attribute size", "study.align_attribute.align_attribute"),
    ],
)
def test_device_options_reach_bundle_update(line, target, intercept_call):
    arguments, keywords = intercept_call(f"steerscope.{target}", f"{line} --device cuda:1 --dtype float16")
    assert keywords.get("device_config", arguments[-1]) == DeviceConfig("cuda:1", "float16")


def test_build_options_reach_config(intercept_call):
    line = "build --images a --out b --replace --no-captions --train-images c --train-images d --max-images 5"
    line += " --expansion 2 --k 3 --epochs 0.5 --seed 7 --device cuda:1 --dtype float16"
    (config,), _ = intercept_call("steerscope.build.pipeline.build_bundle", line)
    assert (config.overwrite, config.captions, config.names) == (True, False, False)
    assert (config.train_images, config.max_images) == (("c", "d"), 5)
    assert config.training == SAETrainingConfig(expansion=2, k=3, epochs=0.5, seed=7)
    assert config.device_config == DeviceConfig("cuda:1", "float16")


def test_align_options_reach_config(intercept_call):
    line = "align --attribute size --rank 2 --steps 3 --max-images 4 --seed 5"
    (_, _, config), _ = intercept_call("steerscope.study.align_attribute.align_attribute", line)
    assert config == AlignmentConfig(rank=2, steps=3, max_images=4, seed=5)
