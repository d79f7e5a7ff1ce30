"""A damaged bundle is refused with the file's name, whether or not it has checksums."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from steerscope import InputError
from steerscope.bundle.bundle import Bundle
from steerscope.bundle.storage import copy_bundle, save_caption, update_bundle

STORED_BUNDLE = Path(__file__).parents[1] / "bundles" / "format-1"
FILE_NAMES = sorted(
    path.relative_to(STORED_BUNDLE).as_posix()
    for path in STORED_BUNDLE.rglob("*.*")
    if path.name != "credits.csv"
)
ARRAY_FILE_NAMES = [name for name in FILE_NAMES if name.endswith(".safetensors")]


@pytest.fixture
def directory(tmp_path):
    """It has no checksums until it is saved."""
    return shutil.copytree(STORED_BUNDLE, tmp_path / "bundle")


def edit_json(path, edit):
    value = json.loads(path.read_bytes())
    edit(value)
    path.write_text(json.dumps(value))


def assert_refused(directory, name):
    with pytest.raises(InputError, match=re.escape(Path(name).name)):
        Bundle.open(directory)


@pytest.mark.parametrize("name", ARRAY_FILE_NAMES)
def test_open_rejects_every_malformed_array(directory, name):
    arrays = load_file(STORED_BUNDLE / name)
    for key, array in arrays.items():
        is_float = array.dtype.kind == "f"
        invalid = array.copy()
        invalid.flat[-1] = np.nan if is_float else np.array(-2).astype(array.dtype)
        variants = [{}, {key: array[None]}, {key: array.astype(np.int32 if is_float else np.float32)}]
        variants += [{key: invalid}] if key != "packed" else []
        variants += (
            [{key: array[..., :-1].copy()}] if array.ndim and key not in ("images", "histogram") else []
        )
        for variant in variants:
            save_file({other: arrays[other] for other in arrays if other != key} | variant, directory / name)
            assert_refused(directory, name)


@pytest.mark.parametrize("name", ARRAY_FILE_NAMES)
def test_open_rejects_zero_filled_tail_without_checksums(directory, name):
    content = (directory / name).read_bytes()
    tail_length = (len(content) - int.from_bytes(content[:8], "little")) // 4
    (directory / name).write_bytes(content[:-tail_length] + bytes(tail_length))
    assert_refused(directory, name)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_open_rejects_truncated_or_missing_file(directory, name):
    Bundle.open(directory).save()
    (directory / name).write_bytes((directory / name).read_bytes()[:-20])
    assert_refused(directory, name)
    (directory / name).unlink()
    if name == "portraits.safetensors":
        assert Bundle.open(directory).top_examples is None
    else:
        assert_refused(directory, name)


@pytest.mark.parametrize("name", [*ARRAY_FILE_NAMES, "gallery/owl.webp"])
def test_checksums_detect_one_changed_bit(directory, name):
    Bundle.open(directory).save()
    content = bytearray((directory / name).read_bytes())
    content[-4] ^= 1
    (directory / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: it does not match checksums.json"):
        Bundle.open(directory)


@pytest.mark.parametrize("has_checksums", [False, True])
@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("gallery.json", list.pop),
        ("gallery.json", lambda rows: rows[0].update(caption=["a"])),
        ("gallery.json", lambda rows: rows[0].update(file="../manifest.json")),
        ("names.json", lambda stored: stored["names"].update({"8": "cat"})),
        ("names.json", lambda stored: stored["strengths"].update({"0": 1000})),
        ("examples.json", lambda presets: presets[0].update(image=5)),
        ("manifest.json", lambda stored: stored.update(prompt=None)),
        ("sae/cfg.json", lambda stored: stored.update(k=0)),
        ("attributes/size/attribute.json", lambda stored: stored.update(kstar=121)),
    ],
)
def test_open_rejects_invalid_json_value(directory, name, edit, has_checksums):
    if has_checksums:
        Bundle.open(directory).save()
    edit_json(directory / name, edit)
    assert_refused(directory, name)


def test_checksums_detect_reordered_gallery_in_copy(directory, tmp_path):
    with update_bundle(tmp_path / "copy") as staging:
        copy_bundle(Bundle.open(directory), staging)
    assert len(Bundle.open(tmp_path / "copy").gallery) == 5
    edit_json(tmp_path / "copy" / "gallery.json", list.reverse)
    with pytest.raises(InputError, match=r"gallery\.json: its entries were reordered"):
        Bundle.open(tmp_path / "copy")


def test_checksums_allow_edited_names_captions_and_line_ends(directory):
    Bundle.open(directory).save()
    edit_json(directory / "names.json", lambda stored: stored["names"].update({"1": "cat"}))
    edit_json(
        directory / "gallery.json",
        lambda rows: rows[0].update(caption="Mine.") or rows[1].update(caption=None),
    )
    for path in directory.rglob("*.json"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    bundle = Bundle.open(directory)
    save_caption(replace(bundle, gallery=[replace(image, caption="New.") for image in bundle.gallery]), 1)
    bundle = Bundle.open(directory)
    assert [bundle.names.words[1], *(image.caption for image in bundle.gallery[:2])] == [
        "cat",
        "Mine.",
        "New.",
    ]


def test_open_replaces_surrogates_that_a_response_cannot_encode(directory):
    edit_json(directory / "gallery.json", lambda rows: rows[0].update(name="caf\udce9.jpg", caption=None))
    bundle = Bundle.open(directory)
    save_caption(replace(bundle, gallery=[replace(bundle.gallery[0], caption="New.")]), 0)
    image = Bundle.open(directory).gallery[0]
    assert (image.name, image.caption) == ("caf?.jpg", "New.")


def test_open_accepts_bfloat16_weights(directory):
    path = directory / "sae" / "sae_weights.safetensors"
    arrays = {name: array.astype(np.float32).view(np.uint32) >> 16 for name, array in load_file(path).items()}
    save_file({name: array.astype(np.uint16) for name, array in arrays.items()}, path)
    content = path.read_bytes()
    length = int.from_bytes(content[:8], "little")
    header = content[8 : 8 + length].replace(b'"U16"', b'"BF16"')
    path.write_bytes(len(header).to_bytes(8, "little") + header + content[8 + length :])
    assert len(Bundle.open(directory).scale) == 8
