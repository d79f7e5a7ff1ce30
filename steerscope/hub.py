"""Downloads from the Hugging Face Hub, with errors that give the remedy."""

from pathlib import Path

from huggingface_hub import constants, snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError

from steerscope.errors import InputError

REPO_ID_PATTERN = r"\w[\w.-]*/\w[\w.-]*"

# Users set a huge value to mean "no timeout", and the client's `poll` overflows past 24 days.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 86_400)


def download_repo(
    repo: str, revision: str | None, patterns: list[str], directory: Path | None = None
) -> Path:
    """Download the files of `repo` that match `patterns`, to `directory` or by default to the Hub's cache."""
    try:
        return Path(snapshot_download(repo, revision=revision, allow_patterns=patterns, local_dir=directory))
    except GatedRepoError:
        raise InputError(
            f"{repo} is gated: accept its licence at https://huggingface.co/{repo}, "
            "then run `hf auth login` or set HF_TOKEN."
        ) from None
    except (OSError, HFValidationError) as error:
        raise InputError(
            f"'{repo}' is not a directory and could not be downloaded from the Hub: check the name and the "
            f"connection, and if it is gated, accept its licence at https://huggingface.co/{repo} and run "
            "`hf auth login`."
        ) from error
