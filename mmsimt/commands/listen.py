"""`mmsimt translate --audio`."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from mmsimt.commands.loading import Link, Loader
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.recordings import speech_instance
from mmsimt.stages.audio import STANDARD_INPUT
from mmsimt.stages.base import Clock, Stage, Stretch, sentences
from mmsimt.stages.cascade import Cascade
from mmsimt.stages.recognizer import DEFAULT_POLICY, DEFAULT_RECOGNIZER, Recognizer, is_speech_model
from mmsimt.stages.speaker import Speaker, writing_wav
from mmsimt.stages.subtitles import subtitles
from mmsimt.stages.voices import load_voice
from mmsimt_common.errors import UserError
from mmsimt_common.files import digest


class SpeechSystem:
    """A recogniser before the translators of `chain`, or a speech model at its start."""

    def __init__(
        self, loader: Loader, chain: Sequence[Link], recognizer: str | None, policy: str | None, image: Path | None
    ) -> None:
        """`policy` is the recogniser's."""
        self._end_to_end, self._recognizer_policy = is_speech_model(chain[0].name), policy
        self.translator: Translator | None = None
        if self._end_to_end:
            if recognizer or policy:
                raise UserError(f"{chain[0].name} takes the speech itself, so leave out the recogniser's options")
            self.recognizer = Recognizer.load(chain[0].name, loader.device, chain[0].pair, loader.precision)
            self.translator = loader.translator(chain[1:]) if chain[1:] else None
        else:
            self.translator = loader.translator(chain)
            language = self.translator.model.direction.source
            self.recognizer = Recognizer.load(recognizer or DEFAULT_RECOGNIZER, loader.device, f"{language}-{language}")
        if image and not self.translator:
            raise UserError("A speech model cannot use an image")
        self._regions = self.translator.regions(image) if self.translator else None
        self._next_policy = chain[1].policy if chain[1:] else None
        self.has_image = image is not None
        precisions = [self.recognizer.model.precision, loader.precision]
        self.settings = digest([policy, [link.policy for link in chain], precisions])  # that a curve's points share

    @property
    def pair(self) -> tuple[str, str]:
        target = self.translator.models[-1].direction.target if self.translator else self.recognizer.language
        return self.recognizer.model.direction.source, target

    @property
    def separator(self) -> str:
        return "" if self.translator and self.translator.models[-1].target_language.characters else " "

    @property
    def default_policy(self) -> str:
        return self.translator.model.direction.policy if self.translator and not self._end_to_end else DEFAULT_POLICY

    def cascade(self, policy: str | None, speaker: Callable[[Clock], Stage] | None = None) -> Cascade:
        """`policy` is MODEL's."""
        policies = (self._next_policy, policy) if self._end_to_end else (policy, self._recognizer_policy)
        return Cascade(self.recognizer, self.translator, *policies, self._regions, speaker)


def check_recording(audio: Path, speak: Path | None) -> None:
    if str(audio) != STANDARD_INPUT and (not audio.exists() or audio.is_dir()):
        raise UserError(f"There is no file {audio}")
    if speak and speak.exists() and audio.exists() and speak.samefile(audio):
        raise UserError(f"--speak {speak} is the recording itself. Give another name.")


def translate_recording(
    system: SpeechSystem, audio: Path, policy: str | None, form: str, speak: Path | None, voice_name: str | None
) -> None:
    with ExitStack() as stack:

        def speaker(path: Path, clock: Clock) -> Speaker:
            """A cascade makes this stage last, so a wrong policy is refused before --speak is written to."""
            voice = load_voice(voice_name, system.pair[1])
            return Speaker(voice, stack.enter_context(writing_wav(path, voice.rate)), clock, system.separator)

        cascade = system.cascade(policy, partial(speaker, speak) if speak else None)
        for text in _formatted(cascade, cascade.translate(audio), form):
            sys.stdout.write(text)
            sys.stdout.flush()


def _formatted(cascade: Cascade, stretches: Iterable[Stretch], form: str) -> Iterable[str]:
    if form == "text":
        gap = ""
        for stretch in stretches:
            if stretch.words:
                yield gap + cascade.separator.join(stretch.words)
                gap = cascade.separator
            if stretch.ends_sentence:
                yield "\n"
                gap = ""
    elif form == "jsonl":
        for index, own in enumerate(sentences(stretches)):
            yield (
                speech_instance(index, " ".join(own.heard), cascade.clock.received, own, cascade.separator).to_json()
                + "\n"
            )
    else:
        yield from subtitles(sentences(stretches), cascade.separator, vtt=form == "vtt")
