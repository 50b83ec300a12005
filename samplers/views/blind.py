"""A blind test's tally."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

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
    ties = f", with no preference in {counts['neither']}" if counts["neither"] else ""
    score = f"{rival} won {wins} and {first} won {losses}{ties}."
    luck = f"tossing a coin gives a score this uneven {percent(chance)} of the time"
    if chance < bar:
        return f"{score} That beats chance: {luck}."
    why = f", since {rivals} rivals give luck {rivals} tries" * (rivals > 1)
    return f"{score} That could be chance: {luck}. A clear result needs that to be under {percent(bar)}{why}."


def tally_sentences(
    tallies: Sequence[Tally], model: str, prompts: str, presets: Sequence[Preset], contenders: Sequence[int] = ()
) -> list[str]:
    """Those for the present presets and prompts, by letter; then earlier ones, by their settings."""
    first, *others = contenders or range(len(presets))
    letters = {presets[at]: LETTERS[at] for at in reversed(others)}
    now = [
        t for t in tallies if (t.model, t.prompts, t.first) == (model, prompts, presets[first]) and t.rival in letters
    ]
    sentences = [_score(LETTERS[first], letters[t.rival], t.counts, len(now)) for t in now]
    return sentences + [
        f"Earlier, on {t.model}{' with other prompts' * (t.prompts != prompts)}: "
        + _score(f"“{summary_of(t.first)}”", f"“{summary_of(t.rival)}”", t.counts, 1)
        for t in tallies
        if t not in now
    ]


def view(result: BlindResult) -> View:
    spec = result.spec
    sentences = tally_sentences(result.tallies, result.model, digest_of(spec.prompts), spec.presets, spec.contenders)
    rivals = {row[1].request.seed: rival for row, rival in zip(result.replies.grid[0], result.rivals, strict=True)}
    texts = [
        replace(text, preset=rivals[text.seed] if text.preset else spec.contenders[0])
        for text in texts_of(result.replies)
    ]
    return View(sentences=sentences or ["No votes were cast."], texts=texts)
