"""`mmsimt translate`."""

import itertools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from mmsimt.commands.images import Images
from mmsimt.data.forms import describe, form_of
from mmsimt.decoding.live import Fragment, LivePrinter, live_input, standard_input_is_live
from mmsimt.decoding.segmenter import require_segmenter
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.testset import TestSet
from mmsimt.evaluation.unsegmented import stream_lines
from mmsimt_common.errors import UserError
from mmsimt_common.lines import clean, decode_lines, read_lines

CHUNK = 8192  # lines held at once


def translate_lines(
    translator: Translator,
    path: Path | None,
    policy: str | None,
    images: Images,
    tokenized: bool,
    as_log: bool,
    batch_size: int | None,
    segment: bool,
    speaking: AbstractContextManager[Callable[[str], None]] | None,
) -> None:
    """Prints a line for each line of the file, or of standard input. `speaking` is opened after the checks."""
    name = path or "standard input"
    translator.policy(policy)
    if segment:
        require_segmenter(translator.model)
    lines = read_lines(path) if path else map(clean, decode_lines(sys.stdin.buffer, "standard input"))
    if path and path.is_file() and images.stored is not None:
        images.check_count(sum(1 for _ in read_lines(path)), name)
    done = 0
    chunks = iter(lambda: list(itertools.islice(lines, CHUNK)), [])
    printer = LivePrinter(lambda line: translator.stream(policy, images.of_line(line), tokenized, segment))
    live = path is None and standard_input_is_live()
    whole_lines, characters = as_log or speaking is not None, translator.model.source_language.characters
    with (
        speaking or nullcontext() as say,
        live_input(whole_lines, characters) if live else nullcontext(chunks) as parts,
    ):
        for part in parts:
            if isinstance(part, Fragment):
                printer.show(part, done)
                done += part.ends_line
                continue
            if not done and form_of(part, name) == "raw" and tokenized and translator.model.card.tokenized:
                raise UserError(f"{name} is {describe('raw')}. Leave out --tokenized.")
            test_set = TestSet(part, None, images.of_lines(done, len(part)), tokenized, done)
            with lines_of(name):
                if segment:
                    instances = stream_lines(test_set, translator, policy)
                else:
                    (instances,) = test_set.decode(translator, [policy], batch_size)
            for instance in instances:
                print(instance.to_json() if as_log else instance.prediction)
                if say and instance.prediction:
                    say(instance.prediction)
            sys.stdout.flush()
            done += len(part)
    images.check_count(done, name)


@contextmanager
def lines_of(name: object) -> Iterator[None]:
    """Adds the file's name to an error that gives only a line."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{name}, {error}" if str(error).startswith("line ") else str(error)) from None
