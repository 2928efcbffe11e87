"""What clients send and get back."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field


class _FromClient(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Choices(_FromClient):
    model: str | None = Field(None, max_length=300, description="A name from GET /health. By default, the first.")
    policy: str | None = Field(None, max_length=200, description="As in wait-k:k=3. By default, the model's own.")
    image: str | None = Field(None, max_length=64, description="An id from POST /images.")
    tokenized: bool = Field(False, description="Text in and out is lower-cased and Moses-tokenised.")


class StreamChoices(Choices):
    segment: bool = False
    audio: bool = False
    translate: bool = True


class Push(_FromClient):
    text: str = ""
    final: bool = False


class Sentences(Choices):
    # Given a bound, pydantic also refuses a string that is not valid Unicode.
    sentences: list[Annotated[str, Field(max_length=10_000)]] = Field(max_length=256)


class Translated(BaseModel):
    text: str
    delays: list[int] = Field(description="The source words that had been read when each target word was complete.")


class Translations(BaseModel):
    translations: list[Translated]


class Region(BaseModel):
    box: list[float] = Field(description="x1, y1, x2, y2, as fractions of the upright image.")
    label: str | None
    score: float | None


class Detection(BaseModel):
    image: str = Field(description="The id to give when translating.")
    regions: list[Region]
    preview: str = Field(description="A small JPEG of it, as a data URL.")


class ModelInfo(BaseModel):
    name: str
    source: str
    target: str
    policy: str = Field(description="The model's default.")
    heads: list[str] = Field(description="action allows the gsimt policy, and segmenter allows segment.")
    takes_image: bool
    needs_image: bool
    unspaced: list[str] = Field(description="Its languages in which a character counts as a word.")
    knows: str = Field(description="The kind of text that it can translate.")
    examples: list[str]


class Health(ModelInfo):
    status: str = "ok"
    streams: int = Field(description="Open now.")
    takes_audio: bool
    limits: dict[str, float]
    models: list[ModelInfo] = Field(description="All that are served. The fields above are the first one's.")
