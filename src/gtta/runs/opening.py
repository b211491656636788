"""Opens a command's input, by what the model takes and what the path holds."""

from pathlib import Path

from gtta.committee import Committee
from gtta.files.folders import is_image_input
from gtta.runs.images import ImageInput
from gtta.runs.recordings import SpeechInput
from gtta.runs.sources import Sources
from gtta.runs.tables import TableInput


def open_input(
    path: Path, sources: Sources, committee: Committee
) -> ImageInput | SpeechInput | TableInput:
    if committee.needs.mel_bands:
        return SpeechInput([path], sources, track=sources.track)
    if sources.track:
        raise ValueError("--track is for speech.")
    if is_image_input(path):
        return ImageInput(path, sources, committee.gives[0].task, committee.needs.preparation)
    return TableInput(path, sources, committee)
