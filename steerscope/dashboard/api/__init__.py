"""The page's endpoints. A new one is a handler function in this package and a line in `routes.py`."""
