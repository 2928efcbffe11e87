"""The models that a server offers, and what it tells visitors about them."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError

from mmsimt.decoding.translator import Translator
from mmsimt.serving.messages import ModelInfo
from mmsimt_common.errors import UserError

ABOUT = "about.json"  # optional, in a model's folder


class About(BaseModel):
    knows: str = ""
    examples: list[str] = []


@dataclass
class Offer:
    name: str
    translator: Translator
    about: About = field(default_factory=About)

    @classmethod
    def described(cls, name: str, translator: Translator, folder: Path | None) -> "Offer":
        if folder is None or not (folder / ABOUT).is_file():
            return cls(name, translator)
        try:
            return cls(name, translator, About.model_validate_json((folder / ABOUT).read_text("utf-8-sig")))
        except (ValidationError, UnicodeError):
            raise UserError(
                f'{folder / ABOUT} must be UTF-8 JSON like {{"knows": "...", "examples": ["..."]}}'
            ) from None

    def info(self) -> ModelInfo:
        model = self.translator.model
        return ModelInfo(
            name=self.name,
            source=model.direction.source,
            target=model.direction.target,
            policy=model.direction.policy,
            heads=list(model.network.heads.names),
            takes_image=model.card.detector is not None,
            needs_image=model.card.model.needs_image,
            unspaced=[code for code, language in model.languages.items() if language.characters],
            knows=self.about.knows or self._knows(),
            examples=self.about.examples,
        )

    def _knows(self) -> str:
        model = self.translator.model
        if model.card.pretrained:
            return "It is a pretrained translator, which has been made to start before the sentence ends."
        words = f", which has {len(model.source_language.known):,} words" if model.source_language.known else ""
        return f"It knows only the kind of text that it was trained on{words}."
