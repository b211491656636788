"""Segment and count cells: python count_cells.py IMAGES MASKS [STEPS]

Each image has a mask of the same name, with an id for each cell. The Broad Bioimage Benchmark
Collection has such sets.
"""

import sys
from pathlib import Path

import gtta

images = sorted(Path(sys.argv[1]).glob("*.png"))
masks = [Path(sys.argv[2], image.name) for image in images]
steps, split = int(sys.argv[3]) if sys.argv[3:] else 1000, len(images) * 4 // 5

counter = gtta.SegCount(steps=steps).fit(images[:split], masks[:split])
tta = gtta.GTTA(counter)
print(tta.evaluate(images[split:], masks[split:]))
found = tta.predict(images[-1])
print(f"{images[-1].name} has {found.value[0]} cells, at", found.details["positions"][0].round())
