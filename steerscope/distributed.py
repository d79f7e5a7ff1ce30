"""The processes that `accelerate launch` or `torchrun` started on one command."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

BARRIER_TIMEOUT = timedelta(days=7)  # the other processes wait while one trains the SAE


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    def wait_for_all(self) -> None:
        if self.size > 1:
            from torch import distributed

            distributed.barrier()


@contextmanager
def init_process_group() -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup()
        return
    from torch import cuda, distributed  # not at the top: opening a bundle must not import torch

    if cuda.is_available():
        cuda.set_device(int(os.environ["LOCAL_RANK"]) % cuda.device_count())
    distributed.init_process_group("gloo", timeout=BARRIER_TIMEOUT)  # results pass through the disk cache
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
