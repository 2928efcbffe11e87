"""What one client may ask of the server, so that it cannot stall or exhaust it for the others."""

from dataclasses import dataclass

from mmsimt.backends import Source
from mmsimt.decoding.sentence import MAX_WORD_CHARACTERS
from mmsimt.decoding.translator import Translator
from mmsimt.policies import Policy
from mmsimt.policies.rules import Consecutive
from mmsimt_common.errors import UserError


class TooLong(UserError):
    kind = "too-long"


class UnknownImage(UserError):
    kind = "unknown-image"


class Full(UserError):
    kind = "full"


@dataclass(frozen=True)
class Limits:
    streams: int = 256
    requests: int = 64  # over HTTP, in progress
    idle_seconds: float = 300  # for a stream to send its next message, or to take its answer
    message_bytes: int = 4096
    word_characters: int = MAX_WORD_CHARACTERS
    audio_streams: int = 4
    audio_bytes: int = 1 << 17  # in one message: 4 seconds
    sentence_pieces: int = 160  # the longest sentence sets the size of every stream's cache
    request_bytes: int = 1 << 16
    request_pieces: int = 4096  # of all the sentences in one POST, times the beam
    beam: int = 5  # in a POST; a beam search cannot be interrupted, so streams have none
    image_bytes: int = 8 << 20
    upload_seconds: float = 30
    images: int = 256  # that are remembered
    jobs: int = 16  # POSTs that are being worked on or wait their turn
    policy_setting: int = 1000

    def policy(self, translator: Translator, spec: str | None, beam: int) -> Policy:
        policy = translator.policy(translator.allowed_policy(spec, "The request") if spec else None)
        if isinstance(policy, Consecutive) and policy.beam > beam:
            raise UserError(f"The beam is past the limit of {beam}")
        for key, value in policy:
            if isinstance(value, int | float) and abs(value) > self.policy_setting:
                raise UserError(f"The policy's {key} is past the limit of {self.policy_setting:,}")
        return policy

    def check_sentence(self, source: Source, advice: str = "") -> None:
        if len(source.pieces) > self.sentence_pieces:
            raise TooLong(f"A sentence is longer than the limit of {self.sentence_pieces} subwords. {advice}".strip())
