"""A bundle: its format, storage, search and publishing. Opening one imports no torch."""
