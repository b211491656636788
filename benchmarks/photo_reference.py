"""Writes the statistics of ordinary photos that `Restore` ships with, from the COCO images.

No benchmark of `Restore` tests on those images.
"""

import argparse
from pathlib import Path

import numpy as np
import safetensors.numpy

from gtta.vision import restoration
from gtta.vision.files.pictures import open_picture, prepare
from gtta.vision.restoration.reference import PHOTO_SIZES, Reference
from gtta.vision.restoration.spectra import Measures
from gtta.vision.spec import Preparation


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    photos = [
        open_picture(file).pixels for file in sorted(parser.parse_args().data.glob("coco/images/*"))
    ]
    # Photos that are used to classify are framed more tightly than COCO's, so centres count too.
    photos += [p[len(p) // 6 : -len(p) // 6, p.shape[1] // 6 : -p.shape[1] // 6] for p in photos]
    arrays = {}
    for size in PHOTO_SIZES:
        how = Preparation(3, (size, size), keeps_aspect=True, filter=3)
        reference = Reference.of(Measures.of(np.stack([prepare(photo, how) for photo in photos])))
        arrays |= {f"{size}/{k}": np.ascontiguousarray(x) for k, x in vars(reference).items()}
    safetensors.numpy.save_file(arrays, Path(restoration.__file__).with_name("photos.safetensors"))


if __name__ == "__main__":
    main()
