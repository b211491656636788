"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import os
import sys
import warnings

from gtta.cli.commands import app


def main() -> None:
    warnings.formatwarning = lambda message, *where, **named: f"Warning: {message}\n"
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow's; we have our own
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app(prog_name="gtta")
    except Exception as error:
        if os.environ.get("GTTA_TRACEBACK"):
            raise
        expected = isinstance(error, ValueError | TypeError | OSError | ImportError)
        hint = f" ({type(error).__name__}; set GTTA_TRACEBACK=1 to see where)"
        print(f"Error: {error}{'' if expected else hint}", file=sys.stderr)
        sys.exit(1)
