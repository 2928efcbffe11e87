"""Training pairs that a model writes: distillation and back-translation."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from mmsimt.decoding.sentence import Translation
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.quality import shared_ngrams
from mmsimt_features.errors import UserError
from mmsimt_features.files import replacing
from mmsimt_features.lines import read_lines
from mmsimt_features.progress import progress_bar

CHUNK = 2000  # lines


def translate_file(
    translator: Translator, path: Path, images: Iterable[object] | None, out: Path, references: Path | None = None
) -> None:
    """Writes each line's best translation or, with `references`, the `closest`. Does nothing if `out` exists.

    A line that is too long has a blank translation, which training drops.
    """
    if out.exists():
        return
    lines = read_lines(path)
    wanted = read_lines(references) if references else None
    spec = "consecutive:beam=8" if references else "consecutive:beam=4"
    pictures = iter(images) if images is not None else itertools.repeat(None)
    with replacing(out) as partial, partial.open("w", encoding="utf-8") as file, progress_bar() as bar:
        task = bar.add_task(f"Translating {path.name}", total=sum(1 for _ in read_lines(path)))
        while chunk := list(itertools.islice(zip(lines, pictures, strict=False), CHUNK)):
            texts = [text if _usable(translator, text, image) else "" for text, image in chunk]
            results = translator.translate(texts, spec, [image for _, image in chunk], tokenized=True)
            file.writelines((closest(one, next(wanted, "")) if wanted else one.text) + "\n" for one in results)
            bar.advance(task, len(chunk))


def closest(translation: Translation, reference: str) -> str:
    """The translation in the beam that shares most with the reference; or the reference, if that one is shorter.

    A beam leans to short translations, and a student of it would lean further.
    """

    def merit(text: str) -> tuple[int, int]:
        return shared_ngrams(text, reference), -abs(len(text.split()) - len(reference.split()))

    text = max((translation.text, *translation.runners_up), key=merit)
    return text if len(text.split()) >= len(reference.split()) and reference else reference


def _usable(translator: Translator, text: str, image: object) -> bool:
    try:
        translator.read(text, tokenized=True)
    except UserError:
        return False
    return image is not None or not translator.model.card.model.needs_image
