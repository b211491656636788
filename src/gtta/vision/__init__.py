"""Images, volumes and video: their schema, views, tasks, models and files."""

from gtta.registry import register

register("gtta.vision.schema:ImageSchema", "schema", "image")
register("gtta.vision.strategy:ImageStrategy", "strategy", "image")
register("gtta.vision.views.vectors:ImageVectors", "vectors", "image")
register("gtta.vision.views.restore:Restore", "view")
for _name in ("Flip", "Turn", "Shift", "Scale"):
    register(f"gtta.vision.views.spatial:{_name}", "view")
for _name in ("Sharpen", "Contrast"):
    register(f"gtta.vision.views.tone:{_name}", "view")
register("gtta.vision.views.torchvision:Torchvision", "view")
register("gtta.vision.reader:ImageReader", "reader")
for _name in ("CHANGED_LABELS", "CHANGED_PIXELS", "LEAST_SURE"):
    register(f"gtta.vision.plots:{_name}", "plot")
register("gtta.vision.segmentation.task:Segmentation", "task", "segmentation")
register("gtta.vision.segmentation.writer:MaskWriter", "writer")
register("gtta.vision.detection.task:Detection", "task", "detection")
register("gtta.vision.detection.strategy:DetectionStrategy", "strategy", "detection")
register("gtta.vision.detection.writer:BoxWriter", "writer")
for _name in ("BOXES", "BOX_PRECISION"):
    register(f"gtta.vision.detection.plots:{_name}", "plot")
register("gtta.vision.counting.task:Counting", "task", "counting")
register("gtta.vision.counting.strategy:CountingStrategy", "strategy", "counting")
register("gtta.vision.counting.loader:CounterLoader", "loader")
register("gtta.vision.counting.writer:CountWriter", "writer")
register("gtta.vision.counting.plots:POSITIONS", "plot")
for _name in ("ExportLoader", "TimmLoader", "TransformersLoader"):
    register(f"gtta.vision.models.hubs:{_name}", "loader")
