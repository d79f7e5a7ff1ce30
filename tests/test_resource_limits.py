"""A request over a limit is rejected quickly, and a cached model needs no network request."""

import struct
import sys

import pytest

from scripts.support.processes import run_command
from tests.support.fake_hub import Repo

resource = pytest.importorskip("resource")

# Too little memory for the model, or for the pixels that the file's header declares.
RESOURCE_LIMITS = {resource.RLIMIT_DATA: 600 * 2**20, resource.RLIMIT_CPU: 10}


def set_resource_limits():
    for kind, maximum in RESOURCE_LIMITS.items():
        resource.setrlimit(kind, (maximum, maximum))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "over the limit of 256 megapixels"),
        (["--prompt", "a" * 100_000], "at most 1000 characters"),
        (["--max-new-tokens", 10**9], "max_new_tokens must be from 1 to 512"),
        (["--clamp=1"] * 300, "at most 256 items"),
        (["--clamp=1=1e30"], "from -100 to 100"),
        (["--clamp=1=nan"], "from -100 to 100"),
    ],
)
def test_oversized_request_fails_within_600_mb_and_10_seconds(options, message, tmp_path):
    (image_path := tmp_path / "huge.bmp").write_bytes(
        b"BM" + struct.pack("<IIIIHHHH", 0, 0, 26, 12, 20000, 15000, 1, 24)
    )
    result = run_command(
        "caption", image_path, *options, preexec_fn=set_resource_limits, env={"OPENBLAS_NUM_THREADS": 1}
    )
    assert result.returncode in (1, 2) and message in result.stderr and "Traceback" not in result.stderr


def test_cached_model_makes_no_hub_request(lab, hub):
    directory = lab.bundle.manifest.checkpoint.download_files()
    code = "import steerscope; print(steerscope.Lab.load().bundle.manifest.checkpoint.download_files())"
    env_command = ("env", "-u", "HF_HUB_DISABLE_TELEMETRY")  # this process has set it
    result = run_command(
        program=(*env_command, sys.executable, "-c", code), env={"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": 0}
    )
    assert result.stdout.strip() == str(directory) and not hub.requests


def test_download_accepts_huge_timeout(hub):
    hub.repos["model", "me/model"] = Repo(files={"config.json": b"{}"})
    code = "from steerscope import hub; print(*hub.download_repo('me/model', None, ['*.json']).iterdir())"
    env = hub.env | {"HF_HUB_ETAG_TIMEOUT": 10**10, "HF_ENDPOINT": hub.url.replace("127.0.0.1", "localhost")}
    assert "config.json" in run_command("-c", code, program=[sys.executable], env=env).stdout
