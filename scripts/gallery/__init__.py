"""Builds the default bundle's gallery from Debian packages and the renderer; see docs/gallery.md."""
