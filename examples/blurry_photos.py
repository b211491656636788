"""Label a folder of poor photos with a downloaded model: python blurry_photos.py FOLDER

It needs no labels and no training images, but 10 photos or more with the same damage.
"""

import sys
from pathlib import Path

import gtta

photos = sorted(x for x in Path(sys.argv[1]).iterdir() if x.suffix.lower() in (".jpg", ".png"))
tta = gtta.GTTA(gtta.load_model("timm:resnet18.a1_in1k")).tune(photos)
print(tta.report_)

found = tta.predict(photos)
for photo, label, doubt in zip(photos, found.value, found.uncertainty, strict=True):
    print(f"{photo.name}: {label} (uncertainty {doubt:.2f})")
