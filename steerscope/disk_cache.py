"""Results that outlive a command, so that it resumes. Each is keyed by all that it depends on."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from steerscope.distributed import ProcessGroup
from steerscope.errors import InputError
from steerscope.files import write_atomically
from steerscope.paths import get_cache_directory

BATCH_SIZE = 30


class Job(NamedTuple):
    name: str  # its path in the cache
    write: Callable[[Path], object]  # creates the file or directory at the given path


def compute_cache_key(*parts: object) -> str:
    """A digest of `parts`: of an array's or a `bytes`' content, and of any other part's `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):  # its repr is abbreviated
            part = f"{part.dtype}{part.shape}".encode() + part.tobytes()
        digest.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class DiskCache:
    root: Path
    process_group: ProcessGroup = field(default_factory=ProcessGroup)

    @classmethod
    def for_model(
        cls, revision: str, dtype: object, layer: int | None = None, process_group: ProcessGroup | None = None
    ) -> "DiskCache":
        """The cache of the weights `revision` in `dtype`: for one `layer`, or for keys that name theirs."""
        name = f"{revision}-{str(dtype).removeprefix('torch.')}" + ("" if layer is None else f"-layer{layer}")
        return cls(get_cache_directory() / name, process_group or ProcessGroup())

    def run_jobs(self, jobs: Iterable[Job]) -> list[Path]:
        """Each job's path. The processes take the jobs round-robin, and skip those that are cached."""
        paths = []
        for index, job in enumerate(jobs):
            paths.append(self.root / job.name)
            if index % self.process_group.size == self.process_group.rank and not paths[-1].exists():
                write_atomically(paths[-1], job.write, overwrite=False)
        self.process_group.wait_for_all()
        if not all(path.exists() for path in paths):
            raise InputError(
                f"Results are missing from '{self.root}': all hosts must share STEERSCOPE_CACHE."
            )
        return paths

    def get_arrays(self, tasks: Iterable[tuple[str, Callable[[], np.ndarray]]]) -> list[np.ndarray]:
        """The result of each task, which is a key and the function that computes its array."""

        def save_array(compute: Callable[[], np.ndarray], path: Path) -> None:
            np.save(path, compute())

        paths = self.run_jobs(Job(f"{key}.npy", partial(save_array, compute)) for key, compute in tasks)
        return [np.load(path) for path in paths]

    def get_array(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        return self.get_arrays([(key, compute)])[0]

    def get_json(self, key: str, compute: Callable[[], object]) -> Any:
        return json.loads(self.run_jobs([_create_json_job(key, compute)])[0].read_bytes())

    def map_batches[T](
        self,
        stage: str,
        settings: object,
        items: Sequence[T],
        compute: Callable[[Sequence[T]], Sequence[Any]],
    ) -> list[Any]:
        """The concatenated results of `compute` on each batch of `items`, after a JSON round trip.

        `stage` labels the progress bar and is part of the key, so two stages need two names.
        """
        shared_key, batches = compute_cache_key(stage, settings), list(batched(items, BATCH_SIZE))
        paths = self.run_jobs(
            _create_json_job(f"batches/{compute_cache_key(shared_key, batch)}", partial(compute, batch))
            for batch in tqdm(batches, stage, unit="batch")
        )
        return [result for path in paths for result in json.loads(path.read_bytes())]


def _create_json_job(key: str, compute: Callable[[], object]) -> Job:
    return Job(f"{key}.json", lambda path: path.write_text(json.dumps(compute())))
