"""The bodies of the page's requests. The library validates what depends on the bundle, such as an id."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, PlainValidator, StrictInt, TypeAdapter, ValidationError

from steerscope.bundle.gallery import validate_gallery_index
from steerscope.dashboard.uploads import validate_upload_path
from steerscope.errors import InputError
from steerscope.inference.requests import MAX_EDITS, MAX_PROMPT_CHARACTERS
from steerscope.lab import Lab
from steerscope.steering.edits import Edit, Swap, edit_from_json

PAGE_SIZE = 60  # neurons in one response

# By Pydantic's error type, where its own message does not read well after a field's name.
REQUIREMENTS = {
    "int_type": "must be an integer",
    "path_type": "must be a path",
    "model_type": "must be an object",
    "dataclass_type": "must be an object",
    "too_long": "must have at most {max_length} items",
    "too_short": "must have at least {min_length} item",
    "missing": "is required",
}

Offset = Annotated[StrictInt, Field(ge=0)]
Query = Annotated[str, AfterValidator(lambda text: text.strip()[:MAX_PROMPT_CHARACTERS])]
RequestId = Annotated[str, Field(max_length=128)]
UploadPath = Annotated[Path, AfterValidator(validate_upload_path)]
SweepKey = tuple[str, str, str]  # the study's model, attribute and protocol


class SearchRequest(BaseModel):
    """The first of `query`, `images` and `swap` that is given selects the neurons. The default is all."""

    query: Query = ""
    images: list[StrictInt] | None = None
    swap: Swap | None = None
    order: str | None = None
    start: Offset = 0


class ColumnsRequest(BaseModel):
    neurons: list[StrictInt] = Field(max_length=PAGE_SIZE)


class ImageRequest(BaseModel):
    gallery: StrictInt | None = None
    upload: UploadPath | None = None

    def get_image_path(self, lab: Lab) -> Path:
        return self.upload or lab.gallery[validate_gallery_index(self.gallery, lab.gallery)].path


class HeatmapRequest(ImageRequest):
    neuron: StrictInt


class ExplainTarget(BaseModel):
    side: Literal["unedited", "steered"]
    word: StrictInt  # its index in the caption


class SteeringRequest(ImageRequest):
    edits: list[Annotated[Edit, PlainValidator(edit_from_json)]] = []
    prompt: str | None = None
    add: str | None = None  # a word, for which edits are searched first
    remove: str | None = None
    words: list[Query] = Field([], max_length=MAX_EDITS + 1)  # that the edits aim at
    sweep: StrictInt | None = None  # a neuron's id
    explain: ExplainTarget | None = None
    evaluate: list[StrictInt] | None = Field(None, min_length=1)  # gallery indices


class LinkRequest(SteeringRequest):
    neuron: StrictInt | None = None


class RequestEnvelope(BaseModel):
    """Parsed on its own, since the response to an invalid `SteeringRequest` must also carry its id."""

    id: RequestId | None = None


def parse_body[T](adapter: TypeAdapter[T], body: object) -> T:
    """Validate the JSON value `body`. An `InputError` names the first invalid field and its value."""
    try:
        return adapter.validate_python(body)
    except ValidationError as error:
        details = error.errors()[0]
    context = details.get("ctx", {})
    if isinstance(context.get("error"), InputError):
        raise context["error"]
    field = ".".join(map(str, details["loc"])) or "The request body"
    template = REQUIREMENTS.get(details["type"])
    requirement = template.format_map(context) if template else f"must {details['msg'].split('should ')[-1]}"
    raise InputError(f"{field} {requirement}, got {details['input']!r:.80}.")
