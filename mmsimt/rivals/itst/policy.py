from torch import Tensor

from mmsimt.config.schema import NonNegative, Size
from mmsimt.policies import Policy, Step


class Itst(Policy):
    """Reads until every layer has received `delta` of the next piece's information."""

    needs_architecture = "itst"

    delta: NonNegative = 0.4
    k: Size = 2  # it writes no sooner than wait-k, and training shows it no less than wait-2

    def min_read(self, written: int) -> int:
        return self.k + written

    def write(self, step: Step) -> Tensor:
        return step.prediction.states[:, -1] >= self.delta
