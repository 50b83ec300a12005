"""A blind test's tally."""

from collections import Counter
from collections.abc import Sequence

from samplers.analysis.statistics import LEVEL, sign_test
from samplers.engines.summary import summary_of
from samplers.experiments.blind import BlindResult, Choice, Tally
from samplers.experiments.spec import LETTERS, digest_of
from samplers.preset import Preset
from samplers.views.replies import texts_of
from samplers.views.view import View
from samplers.words import percent


def _score(first: str, rival: str, counts: Counter[Choice], rivals: int) -> str:
    wins, losses = counts["rival"], counts["first"]
    chance, bar = sign_test(wins, losses), LEVEL / rivals
    outcome = "That beats chance" if chance < bar else "That does not beat chance"
    ties = f", with no preference in {counts['neither']}" if counts["neither"] else ""
    return (
        f"{rival} won {wins} and {first} won {losses}{ties}. {outcome}: coin tosses are this uneven "
        f"{percent(chance)} of the time, and it takes under {percent(bar)}."
    )


def tally_sentences(tallies: Sequence[Tally], model: str, prompts: str, presets: Sequence[Preset]) -> list[str]:
    """Those for the present presets and prompts, by letter; then earlier ones, by their settings."""
    now = [
        t for t in tallies if (t.model, t.prompts, t.first) == (model, prompts, presets[0]) and t.rival in presets[1:]
    ]
    sentences = [_score("A", LETTERS[presets.index(t.rival, 1)], t.counts, len(now)) for t in now]
    return sentences + [
        f"Earlier, on {t.model}{' with other prompts' * (t.prompts != prompts)}: "
        + _score(f"“{summary_of(t.first)}”", f"“{summary_of(t.rival)}”", t.counts, 1)
        for t in tallies
        if t not in now
    ]


def view(result: BlindResult) -> View:
    sentences = tally_sentences(result.tallies, result.model, digest_of(result.spec.prompts), result.spec.presets)
    return View(sentences=sentences or ["No votes were cast."], texts=texts_of(result.replies))
