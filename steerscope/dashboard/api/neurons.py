"""The neuron list and the details of one neuron."""

from dataclasses import asdict

from pydantic import StrictInt

from steerscope.bundle.names import interleave_labels
from steerscope.dashboard.api.schemas import PAGE_SIZE, ColumnsRequest, Query, SearchRequest
from steerscope.dashboard.api.serialization import Json, encode_quantized
from steerscope.lab import Lab
from steerscope.sae.ranking import rank_images

MAX_MATCHES = 30
THUMBNAIL_COUNT = 3


def search_neurons(lab: Lab, request: SearchRequest) -> Json:
    """One page of the neurons that match `request`, and their total count."""
    notes = _find_matches(lab, request)
    neurons = lab.index.rank_neurons(request.order, list(notes)) if request.order else list(notes)
    rows = [
        {
            "id": neuron,
            "images": rank_images(lab.index.get_gallery_activations(neuron))[:THUMBNAIL_COUNT].tolist(),
            "note": _format_sort_value(lab, request.order, neuron) or notes[neuron],
        }
        for neuron in neurons[request.start : request.start + PAGE_SIZE]
    ]
    suggestions = lab.suggest_words(request.query) if request.query and not neurons else []
    return {"neurons": rows, "total": len(neurons), "suggestions": suggestions}


def get_activation_columns(lab: Lab, request: ColumnsRequest) -> Json:
    """Each neuron's activations on the gallery, as 16-bit fractions of their maximum."""
    columns = []
    for activations in map(lab.index.get_gallery_activations, request.neurons):
        maximum = float(activations.max())
        columns.append({"top": maximum, "shares": encode_quantized(activations, maximum, "<u2")})
    return {"columns": columns}


def get_neuron_details(lab: Lab, neuron: StrictInt) -> Json:
    """The `NeuronSummary` of the id `neuron`."""
    summary = lab.portrait(neuron)
    examples = [
        vars(example)
        | {"heat": None if example.heat is None else encode_quantized(example.heat, summary.hottest or 0)}
        for example in summary.examples
    ]
    return {key: value for key, value in vars(summary).items() if key != "gallery"} | {
        "neuron": asdict(summary.neuron),
        "examples": examples,
        "similar": [(neighbor.id, cosine) for neighbor, cosine in summary.similar],
        "shape": summary.shape,
        "weak": summary.weak,
        "steering": _describe_steering(lab, neuron),
    }


def find_neurons_to_ablate(lab: Lab, word: Query) -> Json:
    return {"neurons": [clamp.neuron for clamp in lab.switch_off(word)]}


def _find_matches(lab: Lab, request: SearchRequest) -> dict[int, str]:
    """Each matching neuron's id and a note on its score; the best first."""
    if request.query:
        return {neuron.id: neuron.match or "" for neuron in lab.search(request.query, MAX_MATCHES)}
    if request.images is not None:
        contrasts = lab.index.find_contrastive_neurons(request.images, MAX_MATCHES)
        return {neuron.id: f"{contrast:.1f} higher there" for neuron, contrast in contrasts}
    if swap := request.swap:
        rank, width = lab.bundle.get_attribute(swap.attribute).resolve_swap(swap)[0].shape
        overlaps = lab.in_subspace(swap.attribute, swap.rank, swap.basis, MAX_MATCHES)
        return {
            neuron.id: f"{overlap:.0%} inside (chance {rank / width:.0%})" for neuron, overlap in overlaps
        }
    # Each name's strongest neuron comes before any name's second, so that the first page shows many names.
    named = {neuron.id: neuron for neuron in lab.named_neurons()}
    ids = interleave_labels({id_: neuron.name or "" for id_, neuron in named.items()})
    notes = {
        id_: "" if (score := named[id_].name_score) is None else f"name score {score:.2f}" for id_ in ids
    }
    return notes | {
        id_: "" for id_ in lab.index.rank_neurons("selective", range(len(lab.index))) if id_ not in notes
    }


def _describe_steering(lab: Lab, neuron: int) -> str:
    names = lab.bundle.names
    if word := names.get_inserted_word(neuron):
        return f"It is the lowest that put “{word}” into five captions in a row."
    if neuron in names.strengths:
        return "It was set in names.json."
    if neuron in names.report.get("failed", ()):
        return "Alone, it put its name into five captions in a row at no strength up to 8."
    return "Whether it steers alone was not tested."


def _format_sort_value(lab: Lab, order: str | None, neuron: int) -> str:
    match order:
        case "selective":
            return f"selectivity {lab.index.selectivity[neuron]:.3f}"
        case "frequent":
            return f"on {lab.bundle.frequency[neuron]:.1%} of patches"
        case "steerable" if neuron in lab.bundle.names.strengths:
            return f"default strength {lab.bundle.names.strengths[neuron]:g}"
    return ""
