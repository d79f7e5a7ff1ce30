"""Reads files out of Debian packages and out of the Qt resource bundles inside them."""

import struct
import subprocess
import zlib
from collections.abc import Iterator
from pathlib import Path

# Flags of a node in a bundle's tree.
ZLIB_FLAG, DIRECTORY_FLAG = 1, 2

# Credits were read from these versions, and another may hold a different image under the same name.
VERSIONS = {
    "gcompris-qt-data": "3.1-2",
    "lomiri-wallpapers-16.04": "20.04.0-2",
    "lomiri-wallpapers-20.04": "20.04.0-2",
    "scratch": "1.4.0.6~dfsg1-6.1",
}


def get_archive_paths(directory: Path) -> dict[str, Path]:
    """The path of each package's .deb in `directory`, under the name that `apt-get download` gives it."""
    return {package: directory / f"{package}_{version}_all.deb" for package, version in VERSIONS.items()}


def extract_package(deb: Path, root: Path) -> None:
    subprocess.run(["dpkg-deb", "--extract", deb, root], check=True)


def read_file(root: Path, path: str) -> bytes:
    """The file `path` of the package in `root`. `BUNDLE.rcc:/NAME` names a file inside a bundle."""
    outer, _, inner = path.partition(":")
    data = (root / outer).read_bytes()
    return dict(iterate_resources(data))[inner] if inner else data


def iterate_resources(bundle: bytes) -> Iterator[tuple[str, bytes]]:
    """The path and content of each file in a Qt .rcc bundle."""
    version, tree, blobs, names = struct.unpack_from(">4I", bundle, 4)
    node_size = 14 if version == 1 else 22  # Version 2 added a modification time.

    def read_name(offset: int) -> str:
        (length,) = struct.unpack_from(">H", bundle, names + offset)
        start = names + offset + 6  # The length and a hash come first.
        return bundle[start : start + 2 * length].decode("utf-16-be")

    def walk_tree(node: int, parent: str) -> Iterator[tuple[str, bytes]]:
        name, flags, child_count, target = struct.unpack_from(">IHII", bundle, tree + node * node_size)
        path = f"{parent}/{read_name(name)}" if node else ""  # The root has no name.
        if flags & DIRECTORY_FLAG:
            for child in range(target, target + child_count):
                yield from walk_tree(child, path)
        else:
            (size,) = struct.unpack_from(">I", bundle, blobs + target)
            start = blobs + target + 4
            data = bundle[start : start + size]
            # Qt puts the uncompressed size in front of a zlib stream.
            yield path, zlib.decompress(data[4:]) if flags & ZLIB_FLAG else data

    return walk_tree(0, "")
