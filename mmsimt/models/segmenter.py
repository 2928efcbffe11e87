"""The tagger that finds where sentences begin in text that does not mark them."""

from torch import Tensor, nn

HIDDEN = 128
REACH = 4  # a word is judged when it arrives, and again after each of the next REACH - 1


class SentenceTagger(nn.Module):
    """After each word, gives a logit for "a sentence began d words ago", for each d below REACH."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.recurrence = nn.GRU(width, HIDDEN, batch_first=True)
        self.dropout = nn.Dropout(0.1)
        self.output = nn.Linear(HIDDEN, REACH)

    def forward(self, embedded: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`embedded` is [batch, words, 2, width]: each word's first and last piece.

        Returns the logits [batch, words, REACH], and the state to go on from.
        """
        states, hidden = self.recurrence(self.dropout(self.norm(embedded.sum(2))), hidden)
        return self.output(self.dropout(states)), hidden
