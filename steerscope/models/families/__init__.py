"""One adapter for each architecture. `registry.py` lists them."""
