"""Models with random weights, which need no download."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers as hf

from gtta.speech.whisper import Whisper


def whisper(width: int, layers: int, seconds: int, tokens: int) -> Any:
    """Of English alone, with the alphabet for its vocabulary."""
    letters = [*"abcdefghijklmnopqrstuvwxyz", "Ġ", "<|endoftext|>"]
    with TemporaryDirectory() as folder:
        Path(folder, "vocab.json").write_text(json.dumps({x: n for n, x in enumerate(letters)}))
        Path(folder, "merges.txt").write_text("#version: 0.2\n")
        tokenizer = hf.WhisperTokenizer.from_pretrained(folder)
    names = "startoftranscript", "translate", "transcribe", "nospeech", "notimestamps"
    tokenizer.add_tokens([f"<|{name}|>" for name in names], special_tokens=True)
    sizes = {"layers": layers, "attention_heads": max(width // 64, 2), "ffn_dim": 4 * width}
    config = hf.WhisperConfig(
        **{f"{side}_{name}": x for side in ("encoder", "decoder") for name, x in sizes.items()},
        **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], len(letters) - 1),
        vocab_size=len(tokenizer),
        decoder_start_token_id=len(letters),
        begin_suppress_tokens=None,
        d_model=width,
        max_source_positions=50 * seconds,
        max_target_positions=tokens,
        init_std=0.2,
    )
    torch.manual_seed(0)
    network = hf.WhisperForConditionalGeneration(config).eval()
    return Whisper(network, hf.WhisperProcessor(hf.WhisperFeatureExtractor(), tokenizer))
