"""What a result was made from, by content."""

import functools
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from mmsimt_common.files import checksum, digest
from mmsimt_common.lines import clean
from mmsimt_common.source import class_digest

DECODING_CODE = ("backends", "data", "decoding", "models", "policies")


class Origin(BaseModel, frozen=True):
    """None stands for what is not known, as of another toolkit's log."""

    sentences: str  # the sources and references, in order
    model: str | None = None  # its weights
    pictures: str | None = None  # each sentence's features
    pictured: str | None = None  # for each sentence, 1 if it had a picture and else 0
    settings: str | None = None  # the rest of the model, and how text was read and scored
    code: str | None = None  # of the decoder and the policy

    def conflict(self, other: "Origin") -> str | None:
        """Why the two cannot lie on one curve."""
        reasons = {"model": "model", "sentences": "test set", "pictures": "set of pictures", "settings": "set-up"}
        for key, reason in reasons.items():
            ours, theirs = getattr(self, key), getattr(other, key)
            if ours is not None and theirs is not None and ours != theirs:
                return reason
        return None


def fingerprint(sentences: Iterable[tuple[str, str | None]]) -> str:
    return digest([(clean(source), reference and clean(reference)) for source, reference in sentences])


def code_digest(*parts: object) -> str:
    """Of the decoder's source, and of those parts, such as a policy or a fusion, that are plug-ins."""
    plugged = [type(part) for part in parts if not type(part).__module__.startswith("mmsimt.")]
    return digest([_decoder_digest(), [*map(class_digest, plugged)]])


@functools.cache
def _decoder_digest() -> str:
    package = Path(__file__).parents[1]
    return digest([checksum(path) for name in DECODING_CODE for path in sorted((package / name).rglob("*.py"))])
