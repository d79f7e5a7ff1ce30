"""Uploading a bundle, or the whole app with its bundle, to the Hugging Face Hub."""

import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path, PurePosixPath

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, SpaceHardware
from huggingface_hub.errors import HfHubHTTPError

from steerscope.bundle.bundle import (
    ATTRIBUTES_DIRECTORY,
    CREDITS_FILE,
    GALLERY_DIRECTORY,
    TOP_EXAMPLES_FILE,
    Bundle,
)
from steerscope.bundle.hub_cards import create_bundle_card, create_space_card
from steerscope.bundle.layout import CHECKSUMS_FILE
from steerscope.bundle.manifest import MANIFEST_FILE
from steerscope.errors import InputError
from steerscope.hub import REPO_ID_PATTERN
from steerscope.paths import (
    PACKAGE_DIRECTORY,
    SOURCE_ROOT,
    STUDY_RESULTS_PATH,
    find_study_results,
    is_os_metadata,
)
from steerscope.steering.attributes.attribute import ARRAYS_FILE, METADATA_FILE

SOURCE_DIRECTORIES = ("steerscope", "sae", "steering", "vlm")  # the last is in Spaces that 0.1 published
SOURCE_SUFFIXES = {".py", ".js", ".css", ".html", ".svg", ".txt"}
ZERO_GPU = SpaceHardware.ZERO_A10G  # the only hardware on which a free account can create a Gradio Space
SPACE_ENTRY_POINT = b'from steerscope.cli import main\n\nmain(["serve"])\n'
OPTIONAL_FILE_PATTERN = (
    rf"{GALLERY_DIRECTORY}/[^/]+\.webp|{CREDITS_FILE}|{TOP_EXAMPLES_FILE}"
    rf"|{ATTRIBUTES_DIRECTORY}/[^/]+/({ARRAYS_FILE}|{METADATA_FILE})|{CHECKSUMS_FILE}"
)


@dataclass(frozen=True)
class Upload:
    repo: str
    kind: str  # "model" or "space"
    public: bool
    files: dict[str, Path | bytes]
    hardware: SpaceHardware | None = None  # None: ZeroGPU for a new Space, unchanged for an existing one

    @classmethod
    def from_bundle(
        cls, bundle: Bundle, repo: str, space: bool, public: bool, hardware: str | None = None
    ) -> "Upload":
        """The files for the Hub id `repo`: `bundle` alone or, with `space`, the app on `hardware`."""
        if hardware is not None and not space:
            raise InputError(f"`hardware` {hardware} requires `space`.")
        if hardware is not None and hardware not in (choices := [flavor.value for flavor in SpaceHardware]):
            raise InputError(f"`hardware` must be one of {', '.join(choices)}, got '{hardware}'.")
        if not re.fullmatch(REPO_ID_PATTERN, repo):
            raise InputError(f"repo must be a Hub id of the form OWNER/NAME, got '{repo}'.")
        if Path(bundle.manifest.model).is_absolute():
            raise InputError(
                f"The bundle's model is in the local directory '{bundle.manifest.model}', which other users "
                "cannot load: upload the model, and build with its Hub id."
            )
        bundle_files = {
            path.relative_to(bundle.directory).as_posix(): path
            for path in sorted(bundle.list_files())
            if path.exists()
        }
        if not space:
            card = create_bundle_card(bundle, repo).encode()
            return cls(repo, "model", public, {"README.md": card, **bundle_files})
        files: dict[str, Path | bytes] = {
            "README.md": create_space_card(bundle).encode(),
            "app.py": SPACE_ENTRY_POINT,
            "requirements.txt": _read_requirements(),
            **_list_source_files(),
            **{f"assets/{name}": path for name, path in bundle_files.items()},
        }
        return cls(repo, "space", public, files, SpaceHardware(hardware) if hardware else None)

    @property
    def size(self) -> int:
        return sum(
            len(file) if isinstance(file, bytes) else file.stat().st_size for file in self.files.values()
        )

    def push_to_hub(self) -> tuple[str, list[str]]:
        """Upload in one commit. Return the repository's URL and the stale files that the commit deleted."""
        api, is_space = HfApi(), self.kind == "space"
        prefix = "assets/" if is_space else ""
        try:
            exists = api.repo_exists(self.repo, repo_type=self.kind)
            if not exists:
                api.create_repo(
                    self.repo,
                    repo_type=self.kind,
                    private=not self.public,
                    space_sdk="gradio" if is_space else None,
                    space_hardware=(self.hardware or ZERO_GPU) if is_space else None,
                )
            info = api.repo_info(self.repo, repo_type=self.kind)
            remote_files = set(api.list_repo_files(self.repo, repo_type=self.kind))
            self._check_target(bool(info.private), remote_files, prefix)
            if exists and self.hardware:
                api.request_space_hardware(self.repo, self.hardware)
            stale = sorted(
                name
                for name in remote_files - set(self.files)
                if re.fullmatch(f"{prefix}({OPTIONAL_FILE_PATTERN})", name)
                or (is_space and _is_source_file(name))
            )
            additions = [CommitOperationAdd(name, file) for name, file in self.files.items()]
            operations: list[CommitOperation] = [*map(CommitOperationDelete, stale), *additions]
            api.create_commit(
                self.repo, operations, repo_type=self.kind, commit_message="Publish with Steerscope"
            )
        except HfHubHTTPError as error:
            status = error.response.status_code
            raise InputError(
                f"The Hub rejected the upload to {self.repo} with status {status} "
                f"({error.server_message or 'no message'}). {self._explain_status(status)}".strip()
            ) from error
        return f"{api.endpoint}/{'spaces/' if is_space else ''}{self.repo}", stale

    def _explain_status(self, status: int) -> str:
        if status in (401, 403):
            return "Run `hf auth login` with a token that has write access to it."
        if status != 402:
            return ""
        if self.kind != "space":
            return "The account's plan does not cover this repository."
        if self.hardware in (None, ZERO_GPU):
            return (
                "The account's plan does not cover another ZeroGPU Space: delete one, publish to an "
                "existing one, or upgrade the plan."
            )
        return (
            f"`hardware` {self.hardware.value} requires a paid plan or a payment method: add one, or use "
            f"`hardware` {ZERO_GPU.value} (ZeroGPU)."
        )

    def _check_target(self, private: bool, remote_files: set[str], prefix: str) -> None:
        # An existing repository keeps its visibility, whatever `public` is.
        if not private and not self.public:
            raise InputError(f"{self.repo} exists and is public: set `public`, or choose another name.")
        if private and self.public:
            raise InputError(
                f"{self.repo} exists and is private: omit `public`, or change its visibility on the Hub."
            )
        if remote_files - {".gitattributes", "README.md"} and prefix + MANIFEST_FILE not in remote_files:
            raise InputError(
                f"{self.repo} contains files that are not a Steerscope upload: choose another name."
            )


def _is_source_file(name: str) -> bool:
    path = PurePosixPath(name)
    return path.parts[0] in SOURCE_DIRECTORIES and path.suffix in SOURCE_SUFFIXES


def _list_source_files() -> dict[str, Path]:
    """Each file by its path in the repository's layout, also when Steerscope is installed from a wheel."""
    names = {}
    # A wheel nests `sae/` and `steering/` in the package, so their top-level names overwrite the nested ones.
    for directory in (PACKAGE_DIRECTORY, SOURCE_ROOT / "sae", SOURCE_ROOT / "steering"):
        for path in sorted(directory.rglob("*")):
            if path.suffix in SOURCE_SUFFIXES and not is_os_metadata(path):
                names[path] = path.relative_to(directory.parent).as_posix()
    names[find_study_results()] = STUDY_RESULTS_PATH.relative_to(PACKAGE_DIRECTORY.parent).as_posix()
    return {name: path for path, name in names.items()}


def _read_requirements() -> bytes:
    """A checkout has the file; an installed wheel has its lines as metadata."""
    if (path := SOURCE_ROOT / "requirements.txt").is_file():
        return path.read_bytes()
    return "".join(
        f"{line}\n" for line in metadata.requires("steerscope") or [] if "extra ==" not in line
    ).encode()
