"""Training pairs that a model writes: distillation and back-translation."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from mmsimt.decoding.translator import Translator
from mmsimt_features.errors import UserError
from mmsimt_features.files import replacing
from mmsimt_features.lines import read_lines
from mmsimt_features.progress import progress_bar

CHUNK = 2000  # lines
SPEC = "consecutive:beam=4"


def translate_file(translator: Translator, path: Path, images: Iterable[object] | None, out: Path) -> None:
    """Does nothing if `out` exists. A line that is too long gives a blank one, which training drops."""
    if out.exists():
        return
    lines = read_lines(path)
    pictures = iter(images) if images is not None else itertools.repeat(None)
    with replacing(out) as partial, partial.open("w", encoding="utf-8") as file, progress_bar() as bar:
        task = bar.add_task(f"Translating {path.name}", total=sum(1 for _ in read_lines(path)))
        while chunk := list(itertools.islice(zip(lines, pictures, strict=False), CHUNK)):
            texts = [text if _usable(translator, text, image) else "" for text, image in chunk]
            results = translator.translate(texts, SPEC, [image for _, image in chunk], tokenized=True)
            file.writelines(result.text + "\n" for result in results)
            bar.advance(task, len(chunk))


def _usable(translator: Translator, text: str, image: object) -> bool:
    try:
        translator.read(text, tokenized=True)
    except UserError:
        return False
    return image is not None or not translator.model.card.model.needs_image
