"""Running commands and servers in subprocesses."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import urlopen

ROOT = Path(__file__).parents[2]
CLI_COMMAND = [sys.executable, "-m", "steerscope"]


class ServerProcess(subprocess.Popen[bytes]):
    url: str


def read_files(directory: Path) -> dict[str, bytes]:
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def create_environment(extra: Mapping[str, object] | None = None) -> dict[str, str]:
    return os.environ | {name: str(value) for name, value in (extra or {}).items()}


def run_command(
    *arguments: object,
    env: Mapping[str, object] | None = None,
    program: Sequence[str | Path] = CLI_COMMAND,
    cwd: Path = ROOT,
    **options: Any,
) -> subprocess.CompletedProcess[str]:
    """Capture `program`'s output. `env` extends the environment; `options` go to `subprocess.run`."""
    command = [*program, *map(str, arguments)]
    return subprocess.run(
        command, env=create_environment(env), cwd=cwd, capture_output=True, text=True, timeout=900, **options
    )


def find_free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def start_server(
    *arguments: object,
    env: Mapping[str, object] | None = None,
    program: Sequence[str | Path] = (sys.executable, "app.py"),
    cwd: Path = ROOT,
) -> Iterator[ServerProcess]:
    """Start `program` on a free port, and yield its process once it responds."""
    port = find_free_port()
    environment = create_environment({"GRADIO_SERVER_PORT": port, **(env or {})})
    with ServerProcess([*program, *map(str, arguments)], env=environment, cwd=cwd) as server:
        try:
            server.url = f"http://127.0.0.1:{port}/"
            wait_until(lambda: server.poll() is not None or is_responding(server.url), 400)
            assert server.poll() is None, "the server exited"
            yield server
        finally:
            server.kill()


def read_memory_usage(process: subprocess.Popen[Any], field: str) -> int:
    """In bytes, on Linux. `field` is `VmRSS` for the current usage, or `VmHWM` for the peak."""
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0])


def is_responding(url: str) -> bool:
    try:
        return urlopen(url, timeout=5).status == 200
    except OSError:
        return False


def wait_until(condition: Callable[[], object], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout} seconds"
        time.sleep(0.05)


def create_python312_venv(directory: Path) -> Path:
    """Return its interpreter. `PYENV_VERSION` lets pyenv's shim find one."""
    result = run_command("-m", "venv", directory, program=["python3.12"], env={"PYENV_VERSION": "3.12"})
    assert result.returncode == 0, result.stderr
    return directory / "bin" / "python"
