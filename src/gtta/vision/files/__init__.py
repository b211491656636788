"""Image, mask, video and COCO files."""
