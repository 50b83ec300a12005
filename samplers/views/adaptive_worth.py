"""The answer on adaptive-p."""

import math
from typing import Any

from samplers.experiments.adaptive_worth import CALM, TARGETS, WorthResult
from samplers.experiments.spec import NO_PROMPT
from samplers.figures.recommending import boldness_by_target
from samplers.views.verdicts import cost_in_words, gain_in_words, odds_in_words, trade_in_words
from samplers.views.view import Cell, Chart, Table, View, colour_of
from samplers.words import percent


def _worth(result: WorthResult) -> str:
    if not (found := result.comparison):
        on_a_dump = result.status == "done" and result.spec.prompt == NO_PROMPT
        waiting = "Real replies are being written." * (result.status == "running")
        return "Load a model to learn whether that pays." if on_a_dump else waiting
    if gain := found.gain(1):
        cost = cost_in_words(found, 1, 0, gain)
        return f"It is worth it on this prompt: with it, the preset {gain_in_words(found, 1, 0, gain)}.{cost}"
    if loss := next((name for name in ("looped", "derailed", "sameness") if found.differences[1].get(name)), ""):
        gain = f" It {gain_in_words(found, 1, 0, 'sameness')}." * (found.differences[1].get("sameness") is False)
        cost = gain_in_words(found, 1, 0, loss)
        return f"It is not worth it on this prompt, at this target: with it, the preset {cost}.{gain}"
    if "sameness" in found.differences[1]:
        return f"It is a trade on this prompt: with it, the preset {trade_in_words(found, 1, 0)}"
    with_it, without = (percent(found.value(at, "sameness")) for at in (1, 0))
    return (
        f"No gain was shown on this prompt, so there is no evidence for turning it on. Sameness: {with_it}, "
        f"against {without} without it.{cost_in_words(found, 1, 0, '')}"
    )


def verdict(result: WorthResult) -> str:
    odds = odds_in_words(result.gap)
    return f"{f'Against this preset without it, adaptive-p {odds}. ' if odds else ''}{_worth(result)}".strip()


def _target(result: WorthResult) -> list[str]:
    gaps = result.surprise_by_target - result.surprise_without
    if any(map(math.isnan, gaps)):
        return []
    if not math.isnan(target := result.matching_target):
        return [f"A target of about {target:.2f} is as bold as this preset without adaptive-p."]
    way = "bolder than" if gaps.min() > 0 else "safer than" if gaps.max() < 0 else "as bold as"
    return [f"Every target from {TARGETS[0]:g} to {TARGETS[-1]:g} is {way} this preset without adaptive-p."]


def _decay(result: WorthResult) -> list[str]:
    if not (best := result.best_decay) or not result.gap.changed.value:
        return []
    why = (
        f"the quickest that keeps the target's swing under {CALM * 100:.0f} points"
        if best.swing < CALM
        else "the one that swings least"
    )
    return [
        f"Use a decay of {best.decay:g}, {why}. "
        f"It swings {best.swing * 100:.1f} points, and lags {best.lag:.1f} tokens."
    ]


def view(result: WorthResult) -> View:
    rows: list[list[Cell]] = [[one.decay, one.lag, one.swing * 100] for one in result.decays]
    decays = Table(
        "A low decay swings, and a high one lags",
        ["decay", "lag, in tokens", "swing, in points"],
        rows,
        ["g", ".1f", ".1f"],
    )
    facts: list[list[Cell]] = [[name, value] for name, value in _figures(result).items()]
    caption = "Boldness is the model's own surprise at the pick, on average. Dashed: without adaptive-p."
    charts = (
        [Chart("Boldness by target", boldness_by_target(result, colour_of(result.spec)), caption)]
        if _target(result)
        else []
    )
    tables = [decays, Table("Against the preset without it", ["figure", "value"], facts, audience="machines")]
    return View(verdict(result), [*_target(result), *_decay(result)], tables, charts)


def _figures(result: WorthResult) -> dict[str, float | None]:
    decay = result.best_decay
    return {
        "draws_changed": result.gap.changed.value,
        "bolder_by": result.gap.bolder_by,
        "matching_target": result.matching_target,
        "decay": decay and decay.decay,
    }


def as_json(result: WorthResult) -> dict[str, Any]:
    found, shown = result.comparison, view(result)
    replies = found and {
        side: {name: estimate._asdict() for name, estimate in own.items()}
        for side, own in zip(("without", "with"), found.estimates, strict=True)
    }
    decays = [{"decay": one.decay, "lag": one.lag, "swing": one.swing} for one in result.decays]
    return _figures(result) | {
        "decays": decays,
        "replies": replies,
        "verdict": shown.verdict,
        "sentences": shown.sentences,
    }
