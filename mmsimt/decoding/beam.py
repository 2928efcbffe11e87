"""Beam search over whole sentences, made of the engine's own steps."""

import dataclasses
from typing import TYPE_CHECKING

from mmsimt.data.subwords import END
from mmsimt.decoding.streams import Hypothesis

if TYPE_CHECKING:
    from mmsimt.decoding.engine import Engine


def beam_search(engine: "Engine", hypotheses: list[Hypothesis], width: int) -> None:
    """Finishes each hypothesis with the translation of the best mean log-probability per piece.

    A finished translation keeps its place in the beam, which narrows until it is empty.
    """
    beams = [[dataclasses.replace(each, row=None) for _ in range(width)] for each in hypotheses]
    engine.start([each for beam in beams for each in beam])
    rows = [each.row for beam in beams for each in beam]
    live = [[(0.0, [])] for _ in hypotheses]  # type: list[list[tuple[float, list[int]]]]
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in hypotheses]
    length = 0
    while any(live):
        length += 1
        prediction = engine.predict(
            [each for beam, paths in zip(beams, live, strict=True) for each in beam[: len(paths)]]
        )
        scores, pieces = (top.tolist() for top in prediction.top(width))
        moved, origins, places = [], [], []
        first = 0
        for sentence, beam in enumerate(beams):
            candidates = [
                (total + score, place, piece)
                for place, (total, _) in enumerate(live[sentence])
                for score, piece in zip(scores[first + place], pieces[first + place], strict=True)
            ]
            paths, live[sentence] = [path for _, path in live[sentence]], []
            for total, place, piece in sorted(candidates, reverse=True)[: width - len(finished[sentence])]:
                successor = beam[len(live[sentence])]
                path = [*paths[place], END if engine.guard.would_loop(successor, paths[place], piece) else piece]
                successor.pieces = path
                if path[-1] == END or successor.capped:
                    finished[sentence].append((total / length, path[:-1] if path[-1] == END else path))
                else:
                    live[sentence].append((total, path))
                    moved.append(successor)
                    origins.append(beam[place].row)
                    places.append(first + place)
            first += len(paths)
        if moved:
            engine.tower.copy(engine.tensor(origins), engine.tensor([each.row for each in moved]), length)
            engine.feed(moved, prediction.states[places])
    engine.rows.free += filter(lambda row: row is not None, rows)  # type: ignore[arg-type]
    for hypothesis, translations in zip(hypotheses, finished, strict=True):
        hypothesis.pieces, *hypothesis.runners_up = (path for _, path in sorted(translations, reverse=True))
        hypothesis.delays = [hypothesis.read] * len(hypothesis.pieces)
        hypothesis.done = True
