"""Speech recognition with Whisper: its schema, views, task, model and files."""

from gtta.registry import register

register("gtta.speech.schema:AudioSchema", "schema", "recording")
register("gtta.speech.strategy:SpeechStrategy", "strategy", "speech")
register("gtta.speech.views:MelFrames", "vectors", "recording")
for _name in ("Speed", "Delay", "Gain", "Mask", "RestoreBands"):
    register(f"gtta.speech.views:{_name}", "view")
register("gtta.speech.task:Speech", "task", "speech")
register("gtta.speech.whisper:WhisperLoader", "loader")
register("gtta.speech.reader:SpeechReader", "reader")
register("gtta.speech.reader:SpeechWriter", "writer")
