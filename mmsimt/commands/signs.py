"""`mmsimt translate --text-in`."""

import json
import logging
from pathlib import Path

from mmsimt.decoding.translator import Translator
from mmsimt.stages.lettering import check_out, draw_translations
from mmsimt.stages.signs import translate_text_in
from mmsimt_features.images import open_image

log = logging.getLogger(__name__)


def translate_picture(translator: Translator, path: Path, out: Path | None, policy: str | None, as_json: bool) -> None:
    """Prints a line for each block of text."""
    if out:
        check_out(out, path)
    picture = open_image(path)
    blocks = translate_text_in(translator, picture, policy)
    if not blocks:
        log.warning("No text was found in %s", path)
    for block in blocks:
        fields = {"source": block.text, "prediction": block.translation, "box": block.box}
        print(json.dumps(fields) if as_json else block.translation)
    if out:
        draw_translations(picture, blocks, out)
