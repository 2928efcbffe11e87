"""Rules that were made for a model which has only ever seen whole sentences."""

import itertools
from typing import Annotated

import numpy as np
from pydantic import Field
from torch import Tensor

from mmsimt.config.schema import PRETRAINED, Count, Share, Size
from mmsimt.data.tokenizer import Tokenizer
from mmsimt.policies.base import Policy, Step
from mmsimt_common.errors import UserError


class AlignAtt(Policy):
    """Papi et al. (2023): reads on while the next piece attends most to one of the newest f units.

    Beyond the paper, a piece that is less likely than `sure` must also not attend most to the `patience` before them.
    """

    f: Size = 2
    sure: Share = 0.0
    patience: Count = 0
    layer: Size | None = None  # from 1; by default, the one after two thirds of them

    def min_read(self, written: int) -> int:
        return self.f + 1

    def write(self, step: Step) -> Tensor:
        attention = step.attention()
        layers = attention.shape[1]
        if self.layer and self.layer > layers:
            raise UserError(f"Policy align-att: layer is {self.layer}, and this model attends in {layers}")
        peak = attention[:, self.layer - 1 if self.layer else 2 * layers // 3].argmax(1)
        if not self.patience:
            return peak < step.pieces_read(self.f)
        sure = step.prediction.best[:, 0].exp() >= self.sure
        return peak < step.pieces_read(self.f).where(sure, step.pieces_read(self.f + self.patience))


class LocalAgreement(Policy):
    """Liu et al. (2020): translates each prefix as a sentence, going on from what is written.

    It translates after every `chunk` units, and writes the words on which the last n translations agree.
    """

    closes_prefix = True

    n: Annotated[int, Field(ge=1, le=100)] = 2
    chunk: Size = 1

    def min_read(self, written: int) -> int:
        return self.chunk

    def write(self, step: Step) -> Tensor:
        reads = step.read.tolist()
        fresh = [place for place, notes in enumerate(step.notes) if reads[place] >= notes.get("read", 0) + self.chunk]
        for place, draft in zip(fresh, step.finish(fresh), strict=True):
            notes = step.notes[place]
            # Closing the prefix brought this stop, and a model that knows only single sentences cannot go on after it.
            if step.network.config.architecture != PRETRAINED and draft and draft[-1] in step.vocabularies.target.stops:
                draft = draft[:-1]
            drafts = [*notes.get("drafts", ()), _words(draft, step.vocabularies.target)][-self.n :]
            agreed = itertools.takewhile(lambda words: len(set(words)) == 1, zip(*drafts, strict=False))
            pieces = sum(len(words[0]) for words in agreed) if len(drafts) == self.n else 0
            notes.update(read=reads[place], drafts=drafts, agreed=pieces)
        return step.position < step.position.new_tensor([notes.get("agreed", 0) for notes in step.notes])


def _words(pieces: list[int], tokenizer: Tokenizer) -> list[tuple[int, ...]]:
    ends = np.flatnonzero(tokenizer.last_pieces(np.array([*pieces, tokenizer.end]))) + 1
    return [tuple(pieces[start:end]) for start, end in itertools.pairwise([0, *ends.tolist()])]
