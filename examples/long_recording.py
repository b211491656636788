"""Transcribe a recording of any length, and mark doubtful words: python long_recording.py FILE

LibriVox has free MP3 files of whole chapters.
"""

import sys

import gtta

found = gtta.GTTA(gtta.load_model("hf:openai/whisper-tiny")).predict(sys.argv[1])
print(gtta.subtitles(found.details["words"][0], "srt", mark_below=0.4))
