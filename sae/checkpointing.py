"""The state of SAE training, as one file that is replaced atomically."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sae_lens.training.sae_trainer import SAETrainer

from steerscope.files import write_atomically

COMPONENTS = ("sae", "optimizer", "lr_scheduler")
COUNTERS = (
    "n_training_steps",
    "n_training_samples",
    "n_forward_passes_since_fired",
    "n_frac_active_samples",
    "act_freq_scores",
)


def save_checkpoint(path: Path, trainer: SAETrainer[Any, Any], rng: np.random.Generator) -> None:
    state = {name: getattr(trainer, name).state_dict() for name in COMPONENTS}
    state |= {name: getattr(trainer, name) for name in COUNTERS} | {"rng": rng.bit_generator.state}
    buffer = BytesIO()  # torch would report a full disk as RuntimeError
    torch.save(state, buffer)
    write_atomically(path, lambda temporary_path: temporary_path.write_bytes(buffer.getbuffer()))


def load_checkpoint(path: Path, trainer: SAETrainer[Any, Any], rng: np.random.Generator) -> None:
    state = torch.load(path, map_location=trainer.cfg.device, weights_only=True)
    for name in COMPONENTS:
        getattr(trainer, name).load_state_dict(state[name])
    for name in COUNTERS:
        setattr(trainer, name, state[name])
    rng.bit_generator.state = state["rng"]
