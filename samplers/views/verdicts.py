"""A comparison in plain words: which preset to use and why, and how each differs from the first."""

import math
from collections.abc import Sequence

from samplers.analysis.comparison import MIN_SEEDS, Comparison
from samplers.analysis.judging import Judgement
from samplers.analysis.odds import OddsGap
from samplers.analysis.ranking import BETTER, MARGIN, Ranking, tasks_won
from samplers.analysis.statistics import LEVEL, sign_test
from samplers.analysis.text_measures import MEASURES, RATES, Habit
from samplers.experiments.compare import CompareResult
from samplers.experiments.spec import LETTERS, MOST_SEEDS, label
from samplers.tasks.task import MOST_TASKS
from samplers.words import counted, listed, percent

ABOUT = RATES | MEASURES
_DOES = {"passed": "passed the checks", "empty": "gave an empty answer", "looped": "loops"}
SLIGHT, GREAT = 0.1, 0.5  # Bits of expected surprise a token.


def _draws(share: float) -> str:
    if share < 0.0005:
        return "fewer than 1 draw in 1,000"
    scale = 100 if share >= 0.0095 else 1000
    return f"{counted(round(share * scale), 'draw')} in {scale:,}"


def odds_in_words(gap: OddsGap) -> str:
    """What follows a preset's letter. Empty where it is unknown."""
    if gap.is_same:
        return "is the same: it gives every token the same odds"
    if math.isnan(gap.changed.value):
        return ""
    if not gap.changed.value:
        return "changed no draw along these texts, although its settings differ"
    size = "slightly " if abs(gap.bolder_by) < SLIGHT else "much " if abs(gap.bolder_by) > GREAT else ""
    way = {1: f"{size}bolder", -1: f"{size}safer", 0: "not clearly bolder or safer"}[gap.direction]
    return f"changes {_draws(gap.changed.value)}, and is {way}"


def _ways(differences: dict[str, bool]) -> list[str]:
    return [ABOUT[name].more if higher else ABOUT[name].less for name, higher in differences.items() if name in ABOUT]


def against_the_first(result: CompareResult, found: Comparison, of_replies: bool = True) -> list[str]:
    """For each other preset, as far as anything is known."""
    sentences, where = [], "In its own replies" if result.replies.recorded is None else "On the recorded rows"
    for index in range(1, len(found.estimates)):
        odds = odds_in_words(result.odds.gaps[index]) if result.odds else ""
        ways = listed(own) if of_replies and (own := _ways(found.differences[index])) else ""
        if odds or ways:
            sentences.append(
                f"Compared with A, {LETTERS[index]} {odds or ways}." + f" {where}, it {ways}." * bool(odds and ways)
            )
    return sentences


def shares_of(found: Comparison, name: str, presets: Sequence[int]) -> str:
    return listed([f"{percent(found.value(at, name))} for {LETTERS[at]}" for at in presets])


def _lead(found: Comparison, ranking: Ranking, subject: str) -> str:
    """Why the leader beats those that it does, and what speaks against it."""
    leader, sentences = ranking.leader, []

    def does(name: str, others: Sequence[int]) -> str:
        own = percent(found.value(leader, name))
        return f"{_DOES[name]} in {own} of replies, against {shares_of(found, name, others)}."

    for name in _DOES:
        if worse := [at for at, why in ranking.beaten.items() if why == name]:
            sentences.append(f"{subject} {does(name, worse)}")
    if "passed" in found.estimates[0] and (close := [at for at, why in ranking.beaten.items() if why != "passed"]):
        sentences.append(f"The checks do not tell them apart: {shares_of(found, 'passed', [leader, *close])}.")
    for name in ("empty", "looped"):
        if better := [at for at in ranking.beaten if found.value(leader, name) - found.value(at, name) > MARGIN]:
            sentences.append(f"But it {does(name, better)}")
    return " ".join(sentences)


def _about(count: float) -> int:
    return int(float(f"{math.ceil(count):.2g}"))


def _more_needed(ranking: Ranking, seeds: int, tasks: int) -> str:
    seeds_needed, tasks_needed = seeds * ranking.more_seeds, tasks * ranking.more_tasks
    ways = {"seeds": f"about {_about(seeds_needed)} seeds"} if seeds_needed <= MOST_SEEDS else {}
    ways |= {"tasks": f"about {_about(tasks_needed):,} tasks like these"} if tasks_needed <= MOST_TASKS else {}
    if not ways:
        return "Far more seeds and tasks would be needed to settle it."
    amounts = " or ".join(ways.values())
    return f"More {' or '.join(ways)} are needed: {amounts} would settle it, if the rates stay as they are."


def nothing_worked(found: Comparison) -> str:
    """A warning to add, where presets are level only because they all fail."""
    presets = range(len(found.estimates))
    if all(found.value(at, "empty") == 1 for at in presets):
        return " Every answer was empty."
    if all(found.value(at, "passed") == 0 for at in presets):
        return " No reply passed, so read a few: the checks may be wrong, or the tasks too hard for this model."
    return ""


def which_to_use(result: CompareResult, found: Comparison) -> str:
    ranking, has_checks = found.ranking, "passed" in found.estimates[0]
    assert ranking
    if ranking.best is not None:
        return f"Use {label(ranking.best, result.spec.presets[ranking.best])}. {_lead(found, ranking, 'It')}"
    close = sorted([ranking.leader, *ranking.level_with])
    letters = listed([LETTERS[at] for at in close])
    standing = f"Checks passed: {shares_of(found, 'passed', close)}. " if has_checks else ""
    standing += f"Loops: {shares_of(found, 'looped', close)}."
    worse = listed([LETTERS[at] for at in ranking.beaten]) if ranking.beaten else ""
    worse = worse and f" Do not use {worse}: {_lead(found, ranking, LETTERS[ranking.leader])}"
    worse += nothing_worked(found)
    if ranking.ties:
        return f"{letters} tie within five points{'' if has_checks else ' on loops'}. {standing}{worse}"
    needed = _more_needed(ranking, found.seeds, len(result.replies.grid))
    return f"It is not settled between {letters}{'' if has_checks else ' on loops'}. {standing} {needed}{worse}"


def gain_in_words(found: Comparison, index: int, against: int, measure: str) -> str:
    """What follows "it": "is less samey (12%, against 31%)"."""
    own, other = found.value(index, measure), found.value(against, measure)
    return f"{ABOUT[measure].more if own > other else ABOUT[measure].less} ({percent(own)}, against {percent(other)})"


def cost_in_words(found: Comparison, index: int, against: int, gain: str) -> str:
    """Where a gain leaves the measure of quality."""
    name = "looped" if math.isnan(found.value(index, "derailed")) or gain == "passed" else "derailed"
    own, other = (percent(found.value(at, name)) for at in (index, against))
    noun = "Loops" if name == "looped" else "Derailments, a proxy for bad prose"
    return "" if gain == name else f" {noun}: {own}, against {other}."


def trade_in_words(found: Comparison, index: int, against: int) -> str:
    """For a preset that is less samey, where that is no clear gain."""
    drawback = found.drawback(index, against)
    cost = gain_in_words(found, index, against, drawback) if drawback else "whether it derails is unknown"
    return f"{gain_in_words(found, index, against, 'sameness')}, but {cost}. A blind test can say if that pays."


def prose_advice(found: Comparison) -> list[str]:
    """Where no answer is right or wrong."""
    rivals, advice = range(1, len(found.estimates)), []
    pairs = [(*pair, gain) for at in rivals for pair in ((at, 0), (0, at)) if (gain := found.gain(*pair))]
    for index, against, gain in pairs:
        why = gain_in_words(found, index, against, gain)
        advice.append(
            f"For prose, prefer {LETTERS[index]} to {LETTERS[against]}: it {why}."
            + cost_in_words(found, index, against, gain)
        )
    advised = {at for pair in pairs for at in pair[:2]}
    for at in [at for at in rivals if "sameness" in found.differences[at] and at not in advised]:
        index, against = (0, at) if found.differences[at]["sameness"] else (at, 0)
        advice.append(f"Beside {LETTERS[against]}, {LETTERS[index]} {trade_in_words(found, index, against)}")
    return advice


def breadth(found: Comparison) -> list[str]:
    """Whether a lead is spread over the tasks, or rests on a few."""
    ranking, outcomes = found.ranking, found.outcomes
    if not ranking or not outcomes or ranking.best is None:
        return []
    # The nearest rival is beaten on the latest measure, and does best on that one.
    measure = max(ranking.beaten.values(), key=list(BETTER).index)
    rivals = (at for at, why in ranking.beaten.items() if why == measure)
    runner_up = max(rivals, key=lambda at: found.value(at, measure) * BETTER[measure])
    first, second = outcomes.of(measure, ranking.best, runner_up) * BETTER[measure]
    better, worse = tasks_won(first, second)
    spread = f"For {ABOUT[measure].label.lower()}, {LETTERS[ranking.best]} did better than {LETTERS[runner_up]} on "
    spread += f"{better} of {counted(len(first), 'task')}, and worse on {worse}."
    is_broad = better > worse and sign_test(better, worse) < LEVEL
    return [spread + ("" if is_broad else " That is too few to say that the lead holds on other tasks like them.")]


def judged(name: str, judgements: Sequence[Judgement]) -> list[str]:
    sentences = []
    for rival, (wins, losses, torn, unread) in zip(LETTERS[1:], judgements, strict=False):
        is_clear = sign_test(wins, losses) < LEVEL / len(judgements)
        outcome = f"It prefers {rival if wins > losses else 'A'}" if is_clear else "That shows no preference"
        rest = f" In {torn}, its choice changed with the order." if torn else ""
        rest += f" In {unread}, it gave no clear choice." if unread else ""
        sentences.append(
            f"Model-judged, by {name}, in both orders: "
            f"{rival} won {counted(wins, 'pair')} and A won {losses}.{rest} {outcome}."
        )
    return sentences


def habit_in_words(habit: Habit | None) -> str:
    return f"“{habit.words}” in {habit.replies} of {habit.out_of}" if habit else "none"


def without_tasks(result: CompareResult) -> str:
    found = result.comparison
    if result.status == "running":
        return "The verdict comes when the run ends."
    if found is None:
        if any(reroll.finish == "context" for reroll in result.replies.all):
            return "No verdict: the context ran out before the replies could end."
        return "No verdict: too few seeds have finished."
    sentences = against_the_first(result, found)
    if result.replies.recorded is not None:
        return " ".join(["A dump cannot write, so there is no verdict on texts.", *sentences])
    if result.best is not None:
        return " ".join([which_to_use(result, found), *sentences])
    if sentences:
        return " ".join(sentences)
    if found.seeds < MIN_SEEDS:
        return f"It takes at least {MIN_SEEDS} seeds to tell presets apart; this run finished {found.seeds}."
    return (
        f"These rerolls cannot tell the presets apart: on {found.seeds} seeds, no measure differs by more than chance."
    )
