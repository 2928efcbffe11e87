"""Scores given translations. The policy still decides when to write, but not what."""

from dataclasses import dataclass, field

from mmsimt.backends import Prediction
from mmsimt.decoding.engine import Decision, Engine
from mmsimt.decoding.hypothesis import Hypothesis


@dataclass(eq=False)
class Forced(Hypothesis):
    target: list[int] = field(default_factory=list)  # with its end
    log_prob: float = 0.0  # of what it has written

    @property
    def capped(self) -> bool:
        return not self.has_read_all and super().capped


class ForcingEngine(Engine):
    """Advances only `Forced` hypotheses."""

    def decide(self, group: list[Forced], own: Prediction) -> Decision:  # type: ignore[override]
        decision = super().decide([*group], own)
        pieces = [each.target[len(each.pieces)] for each in group]
        wanted = self.backend.tensor(pieces)
        whole = own.log_probs_of(wanted).tolist()
        partial = whole if decision.chosen is own else decision.chosen.log_probs_of(wanted).tolist()
        for place, each in enumerate(group):
            if each.has_read_all:
                each.log_prob += whole[place]
            elif len(each.pieces) + 1 == len(each.target):  # the end waits for the whole source
                decision.writes[place] = False
            elif decision.writes[place]:
                each.log_prob += partial[place]
        return decision._replace(pieces=pieces)
