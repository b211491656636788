"""Transcribe a recording of any length, and mark doubtful words: python long_recording.py FILE

LibriVox has free MP3 files of whole chapters.
"""

import sys

import gtta

found = gtta.GTTA(gtta.load_model("hf:openai/whisper-tiny")).predict(sys.argv[1])
words = found.details["words"][0]
print("".join(w.text if w.confidence > 0.4 else f" [{w.text.strip()}?]" for w in words).strip())
