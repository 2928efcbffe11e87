"""`mmsimt serve`."""

from collections.abc import Sequence
from pathlib import Path

from mmsimt.commands.loading import Link, Loader
from mmsimt.config.folders import find_model, is_pretrained
from mmsimt_common.errors import UserError, missing_extra


def serve_models(
    loader: Loader,
    names: Sequence[str],
    pair: str | None,
    recognizer: str | None,
    host: str,
    port: int,
    hosts: Sequence[str],
) -> None:
    """Without `pair`, a model offers each of its pairs."""
    folders = {name: None if is_pretrained(name) else find_model(name) for name in names}
    try:
        from mmsimt.serving.offers import Offer
        from mmsimt.serving.server import serve
    except ModuleNotFoundError as error:
        raise missing_extra(f"Serving, which uses {error.name},", "serve") from None
    from mmsimt.config.card import read_card
    from mmsimt_common.plugins import allow

    offers = []
    for name, found in folders.items():
        folder, chosen = found or (None, None)
        own = [each.pair for each in read_card(folder, allow(loader.plugins)).pairs] if folder and not chosen else []
        label = Path(name).resolve().name.removeprefix("hf:")
        if len(own) < 2:
            offers.append(Offer.described(label, loader.translator([Link(name, pair)]), folder))
            continue
        pairs = [pair] if pair else own
        first = loader.translator([Link(name, pairs[0])])
        translators = [first, *(first.for_pair(each) for each in pairs[1:])]
        for each, translator in zip(pairs, translators, strict=True):
            offers.append(Offer.described(f"{label}-{each}", translator, folder))
    if len({offer.name for offer in offers}) < len(offers):
        raise UserError("Two of the models have the same name. Rename one of the folders.")
    serve(offers, recognizer, host, port, hosts)
