from torch import Tensor

from mmsimt.config.schema import NonNegative
from mmsimt.policies import Policy, Step


class Itst(Policy):
    """Reads until every layer has received `delta` of the next piece's information."""

    needs_architecture = "itst"

    delta: NonNegative = 0.4

    def write(self, step: Step) -> Tensor:
        return step.prediction.states[:, -1] >= self.delta
