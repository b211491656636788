"""A counter's file or folder, for `load_model`."""

from pathlib import Path

from gtta.models.loader import Loader
from gtta.models.loading import load_network

COUNTER_FILE = "counter.safetensors"  # within a counter's folder


class CounterLoader(Loader):
    @classmethod
    def accepts(cls, spec: str) -> bool:
        return spec.lower().endswith(".safetensors") or Path(spec, COUNTER_FILE).is_file()

    @classmethod
    def load(
        cls, spec: str, weights: str | None, device: str | None, network: str | None
    ) -> object:
        from gtta.vision.counting.counter import SegCount

        return SegCount.load(spec, load_network(network) if network else None, device=device)
