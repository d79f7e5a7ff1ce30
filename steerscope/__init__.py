"""Look inside a vision-language model, change what it sees, and read what reached its words."""

import os
from pathlib import Path

# The Hub is used for downloads alone. Its client reads this when it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# A wheel has `sae/` and `steering/` inside this package, and a checkout has them beside it.
if not Path(__file__).with_name("sae").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

from steerscope.errors import InputError
from steerscope.lab import Lab
from steerscope.steering.edits import Clamp, Scale, Swap

__all__ = ["Clamp", "InputError", "Lab", "Scale", "Swap"]
