"""How presets differ from the first: their odds on the same rows, along the first one's replies.

No draw comes into it, so a few replies show even a small difference.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from samplers.analysis.following import Seen, follow
from samplers.analysis.row_sequence import MOST_LONG_LISTS, RowSequence, needs_long_lists, spread
from samplers.analysis.statistics import LEVEL, Estimate, critical, over_positions
from samplers.analysis.walk import walk
from samplers.data import Floats, Vocabulary
from samplers.engines.chain import build_chain
from samplers.engines.exactness import Doubt
from samplers.engines.trace import SAME
from samplers.errors import LabError
from samplers.preset import Preset
from samplers.runners.reroll import Reroll
from samplers.sources.base import LiveSource, Progress
from samplers.sources.prefix import Prefix

FEWEST_REPLIES, MOST_REPLIES, ENOUGH_TOKENS, MOST_POSITIONS = 4, 48, 768, 1024
STRETCHES = 8  # Fixed rows are cut into this many, whose spread stands in for that between replies.


class OddsGap(NamedTuple):
    """One preset against the first. NaN is unknown."""

    changed: Estimate = Estimate()  # The share of draws.
    bolder_by: float = math.nan  # In the model's expected surprise at the pick, in bits.
    entropy_gap: float = math.nan
    direction: int = 0  # The sign of `bolder_by`, where the replies agree on it.
    is_same: bool = False  # On any row at all.


NO_GAP = OddsGap(Estimate(0, 0, 0), 0, 0, is_same=True)


class Odds(NamedTuple):
    gaps: list[OddsGap]
    why_unknown: str = ""


def act_alike(first: Preset, second: Preset, vocabulary: Vocabulary) -> bool:
    """Whether they run the same stages with the same numbers."""
    size = max(len(vocabulary), 1)
    ours, theirs = ([link.identity for link in build_chain(one, vocabulary, size)] for one in (first, second))
    return ours == theirs


def _gaps(means: Floats, lengths: Floats, same: Sequence[bool]) -> list[OddsGap]:
    """`means` is by stretch of text and preset: the draws changed, the expected surprise, and the entropy."""
    gaps, bar = [], critical(LEVEL / max(len(same) - 1, 1), len(lengths))
    for index, is_same in enumerate(same):
        changed, (bolder, error), (entropy, _) = (
            over_positions(column, lengths) for column in (means[:, index] - means[:, 0] * [0, 1, 1]).T
        )
        direction = int(np.sign(bolder)) if abs(bolder) > bar * error + SAME else 0
        gaps.append(
            NO_GAP if is_same else OddsGap(Estimate.of(*changed, len(lengths), True), bolder, entropy, direction)
        )
    return gaps


def _measures(seen: Seen | Doubt, first: Seen | Doubt) -> tuple[float, float, float]:
    if isinstance(seen, Doubt) or isinstance(first, Doubt):
        return math.nan, math.nan, math.nan
    final = seen.trace.distribution
    changed = 0 if seen is first else final.distance(first.trace.distribution)
    surprise, entropy = (float(-final.p @ np.log2(np.maximum(p, 1e-300))) for p in (seen.original(final.ids), final.p))
    return changed * (changed > SAME), surprise, entropy


def odds_on_rows(rows: RowSequence, presets: Sequence[Preset], seed: int, progress: Progress) -> Odds:
    """The same on fixed rows, where a sampler with memory is fed its own draws."""
    measured, doubts = [], dict[int, Doubt]()
    for step in walk(rows, presets, seed, progress):
        doubts = step.doubts
        found = [doubts.get(index) or Seen(step.row, step.trace(index)) for index in range(len(presets))]
        measured.append([_measures(seen, found[0]) for seen in found])
    parts = np.array_split(np.array(measured), min(STRETCHES, len(measured)))
    same = [act_alike(presets[0], preset, rows.source.vocabulary) for preset in presets]
    gaps = _gaps(np.array([part.mean(axis=0) for part in parts]), np.array(list(map(len, parts))), same)
    return Odds(gaps, _why_unknown(list(doubts.values())))


def _why_unknown(doubts: Sequence[Doubt]) -> str:
    return doubts[0].about("How some presets' odds differ is") if doubts else ""


def _sample(replies: Sequence[Reroll]) -> list[Reroll]:
    """As many as are needed, spread evenly."""
    typical = np.mean([len(reply.picks) for reply in replies])
    count = min(max(math.ceil(ENOUGH_TOKENS / typical), FEWEST_REPLIES), MOST_REPLIES)
    return [replies[at] for at in spread(len(replies), count)]


def compare_odds(source: LiveSource, replies: Sequence[Reroll], presets: Sequence[Preset], progress: Progress) -> Odds:
    """`replies` are the first preset's."""
    same = [act_alike(presets[0], preset, source.vocabulary) for preset in presets]
    unknown = [NO_GAP if one else OddsGap() for one in same]
    if not (replies := [reply for reply in replies if reply.whole and reply.has_odds]):
        return Odds(unknown, why_unknown="How the odds differ is unknown: no reply came with probabilities.")
    replies, means, doubts = _sample(replies), [], list[Doubt]()
    try:
        is_slow = needs_long_lists(source, replies[0].request.context, presets)
        share = (MOST_LONG_LISTS if is_slow else MOST_POSITIONS) / sum(len(reply.picks) for reply in replies)
        for number, reply in enumerate(replies):

            def report(own: float, _: str, number: int = number) -> None:
                progress((number + own) / len(replies), "Comparing the odds")

            wanted = set(spread(len(reply.picks), math.ceil(share * len(reply.picks))))
            text, rows = Prefix(reply.request.context, reply.tokens), []
            for _, found in follow(source, text, presets, wanted, report, reply.request.seed):
                rows.append([_measures(seen, found[0]) for seen in found])
                doubts = doubts or [seen for seen in found if isinstance(seen, Doubt)]
            means.append(np.mean(rows, axis=0))
    except LabError as error:  # The replies stand without this.
        return Odds(unknown, why_unknown=f"How the odds differ is unknown. {error}")
    lengths = np.array([len(reply.picks) for reply in replies])
    return Odds(_gaps(np.array(means), lengths, same), _why_unknown(doubts))
