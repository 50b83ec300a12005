"""Tests whether a server's real choices fit what the app predicts, and names any setting that it ignores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samplers.engines import engine_of
from samplers.engines.checks import check
from samplers.engines.editing import set_value
from samplers.engines.exactness import doubt_about, has_memory
from samplers.engines.sampler import Sampler
from samplers.engines.translation import translate, values_in_effect
from samplers.errors import LabError
from samplers.experiments.spec import Monitor, OfOnePreset, Result
from samplers.parameters import PARAMETERS
from samplers.preset import Preset
from samplers.runners import Run, requests_for
from samplers.runners.reroll import Reroll
from samplers.sources.base import LiveSource, Progress, Source
from samplers.sources.prompt import Prompt

SEEDS, TOKENS = 12, 40
DECISIVE = math.log(1000)  # A likelihood ratio that settles a question.
ROUNDING = 1e-4  # A token just across a cut can be rounding, so none counts as less likely than this.
FIT_LEVEL = 0.001
FEWEST_CHOICES = 40
Observed = Sequence[tuple[Reroll, set[int]]]  # Each reply, and the positions whose odds its lists settle.


class VerifySpec(OfOnePreset, frozen=True, kw_only=True):
    pass


@dataclass(frozen=True, kw_only=True)
class VerifyResult(Result[VerifySpec]):
    rest_fits: bool | None  # Apart from the ignored settings. None when too few choices could be scored.
    choices: int
    impossible: int
    ignored: dict[str, str]  # With the check's reason, if it knows one.
    at_work: list[str]
    too_weak: list[str]
    untested: list[str]
    added_top_k: int | None
    not_sent: list[str]
    seeds_repeat: bool

    @property
    def fits(self) -> bool | None:
        return self.rest_fits and not self.ignored


class _Score(NamedTuple):
    likelihood: float
    impossible: int
    quantiles: list[float]  # Uniform on 0–1 if the choices come from this preset.


def _sampler(preset: Preset, reroll: Reroll) -> Sampler:
    return Sampler(preset, reroll.request.seed, vocabulary=reroll.vocabulary, history=reroll.request.context.tokens)


def _settled_positions(preset: Preset, reroll: Reroll) -> set[int]:
    sampler, positions = _sampler(preset, reroll), set()
    for index, (token, row) in enumerate(zip(reroll.tokens, reroll.rows or (), strict=True)):
        if not doubt_about(sampler, row):
            positions.add(index)
        elif has_memory(sampler, row):
            break
        sampler.accept(sampler.draw(row, token).token)
    return positions


def _score(preset: Preset, observed: Observed) -> _Score:
    generator, likelihood, impossible, quantiles = np.random.default_rng(1), 0.0, 0, []
    for reroll, scored in observed:
        sampler = _sampler(preset, reroll)
        for index, (token, row) in enumerate(zip(reroll.tokens, reroll.rows or (), strict=True)):
            if index in scored:
                final = sampler.trace(row).distribution
                p = float(final.of(np.array([token]))[0])
                likelihood, impossible = likelihood + math.log(max(p, ROUNDING)), impossible + (p == 0)
                quantiles.append(float(final.p[final.p > p].sum() + generator.random() * final.p[final.p == p].sum()))
            sampler.accept(sampler.draw(row, token).token)
    return _Score(likelihood, impossible, quantiles)


def _switches(preset: Preset) -> list[str]:
    engine = engine_of(preset)
    return [key for key, value in engine.given(preset).items() if key in engine.keys and PARAMETERS[key].is_on(value)]


def _untestable(preset: Preset, knows_prompt: bool) -> list[str]:
    """Settings whose effect cannot be worked out from a server's short lists of log-probabilities."""
    keys = {"repeat_penalty", "top_n_sigma", "mirostat"}
    if not knows_prompt:
        counts = (
            ("presence_penalty", "frequency_penalty") if engine_of(preset).quirks.get("counts_see_prompt", True) else ()
        )
        keys |= {"dry_multiplier", "logit_bias", *counts}
    return [key for key in _switches(preset) if key in keys]


def _off(preset: Preset, key: str) -> Preset:
    return preset.updated(**{key: PARAMETERS[key].neutral})


def _write(source: LiveSource, prompt: Prompt, preset: Preset, seeds: range, progress: Progress) -> list[Reroll]:
    requests = requests_for(source.encode(prompt), prompt, [preset], seeds)
    run = Run(source, [request._replace(max_tokens=TOKENS, stop=()) for request in requests], reuse=False)
    for reroll in run.rerolls:
        reroll.rows = []
    return run.complete(progress)


def _ignored(meant: Preset, observed: Observed, progress: Progress) -> tuple[list[str], _Score, dict[str, float]]:
    """The settings without which the choices are far likelier; the score without them; and what each other gains."""
    ignored, score = list[str](), _score(meant, observed)
    while True:
        progress(0.95, "Scoring its choices")
        gains = {key: _score(_off(meant, key), observed).likelihood - score.likelihood for key in _switches(meant)}
        if max(gains.values(), default=0) < DECISIVE:
            return ignored, score, gains
        ignored.append(max(gains, key=gains.__getitem__))
        meant = _off(meant, ignored[-1])
        score = _score(meant, observed)


def run(source: Source, spec: VerifySpec, progress: Monitor) -> VerifyResult:
    from scipy.stats import kstest

    if not isinstance(source, LiveSource) or not source.engine:
        raise LabError("Verifying needs a server as the source.")
    context = source.encode(spec.prompt)
    sent, _, lost = translate(spec.preset, source.engine)
    untested = _untestable(sent, bool(context.tokens))
    for key in untested:
        sent = _off(sent, key)
    acting, added_top_k = values_in_effect(sent), None
    if acting["temperature"] and acting["min_p"] < 0.01 and not 0 < acting["top_k"] <= source.listed:
        added_top_k = min(source.listed, 40)  # Or it would draw tokens that the server does not list.
        sent = set_value(sent, "top_k", added_top_k)
    rerolls = _write(source, spec.prompt, sent, range(1, SEEDS + 1), progress.between(0, 0.7))
    again = _write(source, spec.prompt, sent, range(1, 4), progress.between(0.7, 0.9))

    meant = sent  # What the numbers ask for, whether or not the chain lists their samplers.
    for key in _switches(sent):
        meant = set_value(meant, key, engine_of(sent).given(sent)[key]) if key in sent.values else meant
    observed = [(reroll, _settled_positions(meant, reroll)) for reroll in rerolls]
    ignored, score, gains = _ignored(meant, observed, progress)
    count, rest_fits = len(score.quantiles), None
    if count >= FEWEST_CHOICES:
        rest_fits = bool(score.impossible <= 0.01 * count and kstest(score.quantiles, "uniform").pvalue > FIT_LEVEL)
    reasons = {finding.key: finding.message for finding in check(sent)}
    total = sum(len(reroll.picks) for reroll in rerolls)
    too_few = f"The server's lists settle the odds of only {count} of its {total} choices, too few to test the fit."
    return VerifyResult(
        spec=spec,
        rest_fits=rest_fits,
        choices=count,
        impossible=score.impossible,
        ignored={key: reasons.get(key, "") for key in ignored},
        at_work=[key for key, gain in gains.items() if gain <= -DECISIVE and rest_fits],
        too_weak=[key for key, gain in gains.items() if gain > -DECISIVE and rest_fits is not None],
        untested=untested,
        added_top_k=added_top_k,
        not_sent=lost,
        seeds_repeat=all(first.tokens == second.tokens for first, second in zip(rerolls, again, strict=False)),
        basis=f"{count} choices in {SEEDS} replies",
        caveats=[too_few] if rest_fits is None else [],
    )
