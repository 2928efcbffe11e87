"""The models that a command's options name. Nothing slow is imported until a name has been found."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from mmsimt.config.folders import find_model, unfinished
from mmsimt_common.errors import UserError

if TYPE_CHECKING:
    from mmsimt.config.schema import Precision
    from mmsimt.decoding.translator import Translator

log = logging.getLogger(__name__)


class Link(NamedTuple):
    """MODEL, or one --then."""

    name: str
    pair: str | None = None
    policy: str | None = None


def links(
    model: str, pair: str | None, names: Sequence[str], pairs: Sequence[str], policies: Sequence[str]
) -> list[Link]:
    if len(pairs) not in (0, len(names)) or len(policies) not in (0, len(names)):
        raise UserError("Give --then-pair and --then-policy once for each --then, or not at all")
    return [Link(model, pair), *itertools.starmap(Link, itertools.zip_longest(names, pairs, policies))]


@dataclass
class Loader:
    device: str | None = None
    plugins: Sequence[str] = ()
    precision: "Precision | None" = None

    def translator(self, chain: Sequence[Link]) -> "Translator":
        translator = self._one(chain[0])
        for link in chain[1:]:
            try:
                translator = translator.then(self._one(link), link.policy)
            except UserError as error:
                raise UserError(f"--then {link.name}: {str(error).replace('--pair', '--then-pair')}") from None
        return translator

    def _one(self, link: Link) -> "Translator":
        if folder := unfinished(link.name):
            log.warning("The training of %s has not ended. This is %s as it stands.", folder, find_model(link.name)[0])
        from mmsimt.decoding.translator import Translator

        return Translator.load(link.name, self.device, link.pair, self.plugins, self.precision or "float32")


def check_finished(model: str, allowed: bool) -> bool:
    """Whether the model is unfinished, which is refused unless that is `allowed`."""
    if (folder := unfinished(model)) and not allowed:
        raise UserError(f"The training of {folder} has not ended. Let it finish, or add --unfinished.")
    return folder is not None
