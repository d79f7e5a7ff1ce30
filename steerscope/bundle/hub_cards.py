"""The README that the Hub shows for a published bundle or Space."""

from importlib.metadata import version
from typing import Any

from huggingface_hub import CardData

from steerscope.bundle.bundle import Bundle

SPACE_METADATA: dict[str, Any] = {
    "title": "Steerscope",
    "emoji": "🧭",
    "sdk": "gradio",
    "python_version": "3.12",  # the default is too old for transformers
    "app_file": "app.py",
    "short_description": "Look inside a vision-language model and steer it",
}
QUALITY_LABELS = {
    "explained_variance_ordinary": "Explained variance, inlier patches",
    "caption_loss_recovered": "Caption loss recovered",
}
ESTIMATE_TEMPLATE = "{value:.3f} (95% interval {low:.3f} to {high:.3f}; {n} held-out images)"


def create_bundle_card(bundle: Bundle, repo: str) -> str:
    data = CardData(library_name="steerscope", base_model=bundle.manifest.model, tags=["sparse-autoencoder"])
    usage = f"Open it with `steerscope serve --bundle {repo}`. The SAE in `sae/` also loads in SAELens."
    return _format_card(data, "A Steerscope bundle", usage, bundle)


def create_space_card(bundle: Bundle) -> str:
    data = CardData(**SPACE_METADATA, sdk_version=version("gradio"), models=[bundle.manifest.model])
    usage = "Look inside a vision-language model, change what it sees, and read what reaches its words."
    return _format_card(data, "Steerscope", f"{usage} The code is MIT.", bundle)


def _format_card(data: CardData, title: str, usage: str, bundle: Bundle) -> str:
    manifest = bundle.manifest
    rows = {
        "Model": f"`{manifest.model}` at `{manifest.revision}`",
        "Tower layer": manifest.layer,
        "Neurons": f"{len(bundle.scale)}, of which {len(bundle.names.words)} have model-labelled names",
        "Attributes": ", ".join(manifest.attributes) or "none",
    }
    for key, label in QUALITY_LABELS.items():
        rows[label] = (
            ESTIMATE_TEMPLATE.format(**manifest.quality[key]) if manifest.quality else "not measured"
        )
    table = "\n".join(f"| {name} | {value} |" for name, value in rows.items())
    return (
        f"---\n{data.to_yaml()}\n---\n\n# {title}\n\n{usage}\n\n| | |\n|---|---|\n{table}\n\n"
        f"This repository includes the gallery's {len(bundle.gallery)} images. Each keeps its own licence; "
        "`gallery.json` has their names, captions and credits.\n"
    )
