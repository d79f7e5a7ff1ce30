"""Agreement with stock transformers in fp32 on the CPU: `python -m benchmarks.agreement IMAGES [BUNDLE]`."""

import json
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from tqdm import tqdm

from benchmarks.speed.baselines import HookBaseline
from benchmarks.speed.edits import list_neuron_ids, list_swaps, warm_up
from steerscope import Clamp, Lab
from steerscope.bundle.bundle import Bundle
from steerscope.disk_cache import compute_cache_key
from steerscope.images import hash_content
from steerscope.models.requests import DEFAULT_MAX_NEW_TOKENS
from steerscope.paths import get_cache_directory
from steerscope.steering.edits import Edit

WORDS = ("a", "the", "two", "red", "dog")  # one token each, in either case


def load_references(bundle: Bundle, cases: Sequence[tuple[Path, Edit]]) -> list[Any]:
    """Stock transformers' two captions and word probabilities for each case. They are cached on disk."""
    baseline, references = HookBaseline(bundle, torch.device("cpu")), []
    tokenizer = baseline.processor.tokenizer
    token_ids = [tokenizer.encode(f" {word} {word.title()}", add_special_tokens=False) for word in WORDS]
    (directory := get_cache_directory() / "agreement" / bundle.fingerprint).mkdir(parents=True, exist_ok=True)
    for path, edit in tqdm(cases, "Stock transformers"):
        key = compute_cache_key(hash_content(path), repr(edit), version("transformers"))
        if not (file := directory / f"{key}.json").exists():
            baseline.set_image(path)
            output = baseline.generate_tokens(
                [None, edit],
                max_new_tokens=DEFAULT_MAX_NEW_TOKENS,
                output_logits=True,
                return_dict_in_generate=True,
            )
            probabilities = output.logits[0].double().softmax(-1).numpy()[:, token_ids].sum(-1)
            file.write_text(json.dumps([baseline.decode_captions(output.sequences), probabilities.tolist()]))
        references.append(json.loads(file.read_text()))
    return references


def main(directory: str, bundle: str | None = None) -> None:
    lab, rng = Lab.load(bundle), np.random.default_rng(0)
    neurons, swaps, cases = list_neuron_ids(lab), list_swaps(lab), []
    for index, path in enumerate(sorted(Path(directory).iterdir())):
        neuron = neurons[rng.integers(len(neurons))]
        clamp = Clamp(neuron, lab.index.get_default_strength(neuron))
        cases.append((path, clamp if index % 4 else swaps[rng.integers(len(swaps))]))
    references, matches, differences = load_references(lab.bundle, cases), [], []
    warm_up(lab)
    for (path, edit), (captions, expected) in zip(tqdm(cases, "Steerscope"), references, strict=True):
        matches.append(np.equal([lab.caption(path, edits) for edits in ([], [edit])], captions))
        actual = [list(lab.preference(path, edits, lab.prompt, WORDS).values()) for edits in ([], [edit])]
        differences.append(np.abs(logit(actual) - logit(expected)).max(1))
    rows = zip(("Unedited", "Edited"), np.sum(matches, 0), np.max(differences, 0), strict=True)
    for label, match_count, difference in rows:
        print(
            f"{label}: {match_count} of {len(matches)} captions are the same; "
            f"log-odds differ by at most {difference:.1g}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
