"""Builds the gallery from .deb files and the NIPS 2017 photographs, and optionally the images beside it."""

import argparse
import csv
import shutil
from pathlib import Path

from scripts.gallery import debian_packages, images, renders


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.gallery", description=__doc__)
    parser.add_argument("debs", type=Path, metavar="DEBS_DIR", help="directory that holds the .deb files")
    parser.add_argument("nips", type=Path, metavar="NIPS_DIR", help="directory that holds nips17-ID.webp")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="directory for the gallery")
    parser.add_argument("--lookalikes", type=Path, metavar="DIR", help="directory for the training images")
    parser.add_argument("--scoring", type=Path, metavar="DIR", help="directory for the other photographs")
    arguments = parser.parse_args()
    archives = debian_packages.get_archive_paths(arguments.debs).values()
    if missing := [archive.name for archive in archives if not archive.is_file()]:
        parser.error(f"{arguments.debs} lacks {', '.join(missing)}")

    directories = {"gallery": arguments.out, "training": arguments.lookalikes, "scoring": arguments.scoring}
    directories = {use: directory for use, directory in directories.items() if directory}
    for directory in directories.values():
        directory.mkdir(parents=True, exist_ok=True)

    rows = []
    for use, credit, image in images.iterate_debian_images(arguments.debs, set(directories)):
        images.save_image(image, directories[use] / credit.file)
        if use == "gallery":
            rows.append(credit)
    for row, credit in images.read_selection({"gallery"}):
        if row["package"] == "nips17":  # already small WebP files, which another encoding would degrade
            shutil.copyfile(arguments.nips / row["path"], arguments.out / credit.file)
            rows.append(credit)
    for credit, image in renders.iterate_renders():
        images.save_image(image, arguments.out / credit.file)
        rows.append(credit)

    with (arguments.out / "credits.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([images.Credit._fields, *sorted(rows)])
    print(f"Wrote {len(rows)} images to {arguments.out}")


if __name__ == "__main__":
    main()
