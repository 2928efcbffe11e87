from mmsimt.policies import Policy


class Nast(Policy):
    """Writes all that the slots give after each read. The network's `lookahead` sets the lag."""

    needs_architecture = "nast"
