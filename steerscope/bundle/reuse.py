"""A fine-tune's copy of its base model's bundle, without what was measured through the changed weights.

The copy is an ordinary bundle in the cache, under the fine-tune's own revision. So every cache key differs
from the base model's, and later captions, names and attributes never reach the base bundle.
"""

import json
from dataclasses import replace
from pathlib import Path

from steerscope.bundle.bundle import Bundle
from steerscope.bundle.layout import GALLERY_DIRECTORY, GALLERY_INDEX_FILE, SAE_DIRECTORY
from steerscope.bundle.locking import get_bundle_version
from steerscope.bundle.manifest import BASE_MODEL_KEY, create_sae_metadata
from steerscope.bundle.names import Names
from steerscope.bundle.storage import copy_bundle, update_bundle
from steerscope.disk_cache import compute_cache_key
from steerscope.images import hash_content
from steerscope.models.checkpoint import Checkpoint
from steerscope.paths import get_cache_directory
from steerscope.sae.config import CONFIG_FILE
from steerscope.steering.edits import Swap, edit_from_json

# The entries of `Names.report` that need only the edit layer, and those that read the tower's last layer.
LABEL_REPORT_KEYS = ("images", "scoring_images", "labeler", "shuffled", "matched_words")
PROBE_REPORT_KEYS = ("probe", "color_accuracy")


def open_reused_bundle(base: Bundle, fine_tune: Checkpoint, is_same_last_layer: bool) -> Bundle:
    """The copy of `base` for `fine_tune`, whose activations at the edit layer must be the base model's."""
    directory = get_cache_directory() / "reused" / compute_cache_key(fine_tune.revision, _hash_bundle(base))
    if get_bundle_version(directory) is None:
        bundle = _drop_language_results(base, fine_tune)
        with update_bundle(directory) as staging_directory:
            if not directory.exists():  # another process may have held the lock
                copy_bundle(bundle if is_same_last_layer else _drop_probes(bundle), staging_directory)
                _update_sae_metadata(staging_directory / SAE_DIRECTORY / CONFIG_FILE, bundle)
    return Bundle.open(directory)


def _hash_bundle(bundle: Bundle) -> str:
    """It omits the gallery's index, to which a running dashboard adds captions."""
    paths = [
        path for path in sorted(bundle.list_files()) if path.name != GALLERY_INDEX_FILE and path.exists()
    ]
    digests = [hash_content(path) for path in paths if path.parent != bundle.directory / GALLERY_DIRECTORY]
    return compute_cache_key(bundle.fingerprint, digests)


def _drop_language_results(base: Bundle, fine_tune: Checkpoint) -> Bundle:
    manifest = base.manifest
    origin = {BASE_MODEL_KEY: {"model": manifest.model, "revision": manifest.revision}}
    manifest = replace(
        manifest,
        model=fine_tune.id,
        revision=fine_tune.revision,
        made_with=origin | manifest.made_with,  # a copy of a copy keeps the first origin
        quality=None,
    )
    attributes = {
        name: replace(it, report={key: value for key, value in it.report.items() if key != "aligned"})
        for name, it in base.attributes.items()
    }
    return replace(
        base,
        manifest=manifest,
        gallery=[replace(it, caption=None) if it.caption_by == "model" else it for it in base.gallery],
        names=_drop_tested_strengths(base.names),
        attributes=attributes,
        examples=[
            {key: value for key, value in preset.items() if key != "concepts"} | {"result": None}
            for preset in base.examples
        ],
    )


def _drop_tested_strengths(names: Names) -> Names:
    """A strength that a user set is a setting and not a measurement, so it stays."""
    tested = (names.generated or names).strengths
    return Names(
        names.words,
        {neuron: value for neuron, value in names.strengths.items() if tested.get(neuron) != value},
        {key: value for key, value in names.report.items() if key in LABEL_REPORT_KEYS + PROBE_REPORT_KEYS},
        names.generated and Names(names.generated.words),
    )


def _drop_probes(bundle: Bundle) -> Bundle:
    """Every probe reads the last layer, and an attribute is not stored without its probe."""
    report = {key: value for key, value in bundle.names.report.items() if key not in PROBE_REPORT_KEYS}
    return replace(
        bundle,
        names=replace(bundle.names, report=report),
        concepts=bundle.concepts and replace(bundle.concepts, probe=None, color=None),
        attributes={},
        examples=[
            preset
            for preset in bundle.examples
            if not any(isinstance(edit_from_json(edit), Swap) for edit in preset["edits"])
        ],
    )


def _update_sae_metadata(path: Path, bundle: Bundle) -> None:
    config, manifest = json.loads(path.read_bytes()), bundle.manifest
    config["metadata"] |= create_sae_metadata(manifest.checkpoint, manifest.layer)
    config["metadata"][BASE_MODEL_KEY] = manifest.made_with[BASE_MODEL_KEY]
    path.write_text(json.dumps(config))
