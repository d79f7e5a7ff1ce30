"""The k* study, for any supported model and any attribute."""

from steerscope.study.api import KStar, Sweep, kstar, sweep
from steerscope.study.plot import save_plot

__all__ = ["KStar", "Sweep", "kstar", "save_plot", "sweep"]
