"""Training pairs beyond the user's own: distilled, back-translated and rewritten."""

import itertools
import shutil
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from mmsimt.config.schema import DataConfig
from mmsimt.data.corpus import Files, read_rows, split_files
from mmsimt.data.rewrites import rules_file, write_rewrites
from mmsimt.data.words import source_words
from mmsimt.decoding.sentence import Translation
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.metrics.quality import shared_ngrams
from mmsimt.evaluation.testset import StoredImages
from mmsimt.experiment.inputs import Inputs
from mmsimt.models.model import Model
from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum, digest, replacing
from mmsimt_common.lines import read_lines
from mmsimt_common.progress import progress_bar

CHUNK = 2000  # lines
BEAMS = {"added": 4, "best": 4, "closest": 8}


def training_files(
    inputs: Inputs, data: DataConfig, parents: dict[str, Path], folder: Path, stand_ins: bool
) -> list[Files]:
    """All the files of one language pair. What has to be written goes into `folder`."""
    config, own = inputs.system.training, split_files(data, data.train)

    def named(kind: str, files: Iterable[Path | None], *settings: object) -> Path:
        """Until training starts the config may change, and then what was written must not be used again."""
        path = folder / f"{kind}-{digest([data.pair, [checksum(path) for path in files if path], settings])}.txt"
        if not path.exists() and (twin := next(folder.parent.glob(f"*/{path.name}"), None)):  # another student's
            with replacing(path) as partial:
                shutil.copyfile(twin, partial)
        return path

    teacher_name = config.teacher_of(data.pair)
    parts = list(own) if not teacher_name or config.distillation == "added" else []
    if teacher_name:
        teacher = _translator(parents[teacher_name], data.pair, inputs)
        beam, pictures = config.teacher_beam or BEAMS[config.distillation], inputs.training_pictures()
        for part in own:
            deque(read_rows([part]), 0)  # files of unequal length are better found before translating
            images = None
            if teacher.model.card.detector and inputs.features and part.images:
                teacher.model.check_detector(inputs.features.detector, inputs.features.path)
                images = StoredImages(inputs.features, inputs.rows(list(read_lines(part.images))))
            out = named(
                "distilled", part, teacher.model.digest(), config.distillation, beam, images is not None and pictures
            )
            references = part.target if config.distillation == "closest" else None
            translate_file(teacher, part.source, images, out, beam, references)
            parts.append(part._replace(target=out))
    if reverse := config.back_translation:
        translator = _translator(parents[reverse.model], f"{data.target}-{data.source}", inputs)
        for text in map(data.path, reverse.text):
            parts.append(Files(named("back-translated", [text], translator.model.digest()), text))
            translate_file(translator, text, None, parts[-1].source, BEAMS["added"])
    if config.rewrites and not {data.source, data.target} & inputs.unspaced:
        rules = rules_file(config.rewrites)
        name = named("rewritten", [rules, *itertools.chain(*own)], data.tokenized, stand_ins)
        parts.append(Files(name.with_suffix(".source"), name.with_suffix(".target")))
        write_rewrites(own, data, rules, stand_ins, parts[-1])
    return parts


def translate_file(
    translator: Translator,
    path: Path,
    images: Iterable[object] | None,
    out: Path,
    beam: int,
    references: Path | None = None,
) -> None:
    """Writes each line's best translation or, with `references`, the `closest`. Does nothing if `out` exists.

    A line that is too long has a blank translation, which training drops.
    """
    if out.exists():
        return
    lines = read_lines(path)
    wanted = read_lines(references) if references else None
    spec, characters = f"consecutive:beam={beam}", translator.model.target_language.characters
    pictures = iter(images) if images is not None else itertools.repeat(None)
    with replacing(out) as partial, partial.open("w", encoding="utf-8") as file, progress_bar() as bar:
        task = bar.add_task(f"Translating {path.name}", total=sum(1 for _ in read_lines(path)))
        while chunk := list(itertools.islice(zip(lines, pictures, strict=False), CHUNK)):
            texts = [text if _usable(translator, text, image) else "" for text, image in chunk]
            results = translator.translate(texts, spec, [image for _, image in chunk], tokenized=True)
            for result in results:
                file.write((closest(result, next(wanted, ""), characters) if wanted else result.text) + "\n")
            bar.advance(task, len(chunk))


def closest(translation: Translation, reference: str, characters: bool = False) -> str:
    """The translation in the beam that shares most with the reference; or the reference, if that one is shorter.

    A beam leans to short translations, and a student of it would lean further.
    """
    wanted = source_words(reference, characters)

    def merit(text: str) -> tuple[int, int]:
        words = source_words(text, characters)
        return shared_ngrams(" ".join(words), " ".join(wanted)), -abs(len(words) - len(wanted))

    text = max((translation.text, *translation.runners_up), key=merit)
    return text if len(source_words(text, characters)) >= len(wanted) > 0 else reference


def _translator(path: Path, pair: str, inputs: Inputs) -> Translator:
    try:
        model = Model.load(path, inputs.plugins, pair).for_pair(pair)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    if model.card.tokenized != inputs.data.tokenized:
        raise UserError(f"{path} has tokenized={model.card.tokenized}, but data.tokenized is {inputs.data.tokenized}")
    model.network.to(inputs.device)
    return Translator(model)


def _usable(translator: Translator, text: str, image: object) -> bool:
    try:
        translator.read(text, tokenized=True)
    except UserError:
        return False
    return image is not None or not translator.model.card.model.needs_image
