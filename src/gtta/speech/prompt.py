"""The tokens that open Whisper's text, chosen as transformers' `generate` chooses them."""

from typing import TYPE_CHECKING, Any

from gtta.core.errors import some

if TYPE_CHECKING:
    from transformers import WhisperTokenizer

_MULTILINGUAL = 51_865  # tokens, which is how Whisper itself tells


class Prompts:
    """It follows the generation config. What a bare one lacks comes from the tokenizer."""

    def __init__(self, network: Any, tokenizer: "WhisperTokenizer") -> None:
        self.network, self.special = network, tokenizer.get_added_vocab()

    def _setting(self, name: str, default: object = None) -> Any:
        """Read at each use, since a generation config is often set after loading."""
        configs = self.network.generation_config, self.network.config
        return next((x for one in configs if (x := getattr(one, name, None)) is not None), default)

    @property
    def start(self) -> int:
        return self._setting("decoder_start_token_id")

    @property
    def no_timestamps(self) -> int:
        return self._setting("no_timestamps_token_id") or self.special["<|notimestamps|>"]

    @property
    def tasks(self) -> dict[str, int]:
        names = "transcribe", "translate"
        return self._setting("task_to_id") or {name: self.special[f"<|{name}|>"] for name in names}

    @property
    def languages(self) -> dict[str, int]:
        """Each code's token. Empty for a model of English alone."""
        named = self._setting("lang_to_id")
        is_large = self.network.config.vocab_size >= _MULTILINGUAL
        if not self._setting("is_multilingual", named or is_large):
            return {}
        first, last = self.start, self.tasks["translate"]
        named = named or {name: x for name, x in self.special.items() if first < x < last}
        return {name[2:-2]: token for name, token in named.items()}

    def check_language(self, language: str | None) -> None:
        if language not in (None, *(known := self.languages or ["en"])):
            raise ValueError(f"The model has no language {language!r}. Use {some(known, 12)}.")

    def _forced(self, asked: str | None) -> dict[int, int | None]:
        """The older way to name a language and a task, which the newer one overrules."""
        is_overruled = asked or self._setting("language") or self._setting("task")
        return {} if is_overruled else dict(self._setting("forced_decoder_ids", ()))

    def language(self) -> str | None:
        """The model's own. None if it is to be detected."""
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        if not (languages := self.languages):
            return "en"
        if named := self._setting("language"):
            name = (named if isinstance(named, str) else named[0]).lower().strip("<|>")
            self.check_language(code := TO_LANGUAGE_CODE.get(name, name))
            return code
        forced = self._forced(None).get(1)
        return next((code for code, token in languages.items() if token == forced), None)

    def tokens(self, language: str, asked: str | None) -> list[int]:
        """`asked` is the language that the user named, if any."""
        if not (languages := self.languages):
            return [self.start, self.no_timestamps]
        tasks = self.tasks
        if (name := self._setting("task")) not in (None, *tasks):
            raise ValueError(f"The generation config names the task {name!r}. Use {some(tasks)}.")
        task = tasks[name] if name else self._forced(asked).get(2)
        # Where a whole config names neither a language nor a task, `generate` leaves the task out.
        if asked or self._setting("language") or not self._setting("task_to_id"):
            task = task or tasks["transcribe"]
        named = [token for token in tasks.values() if token == task]
        return [self.start, languages[language], *named, self.no_timestamps]

    def translates(self, prompt: list[int]) -> bool:
        return bool(self.languages) and self.tasks["translate"] in prompt
