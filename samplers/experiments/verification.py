"""Tests whether a server's real choices fit what the app predicts, and names any setting that it ignores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from samplers.data import Row
from samplers.engines import engine_of
from samplers.engines.checks import check
from samplers.engines.editing import set_value
from samplers.engines.sampler import Sampler
from samplers.engines.translation import translate
from samplers.errors import LabError
from samplers.parameters import PARAMETERS
from samplers.preset import Preset
from samplers.runners import Run, tasks_for
from samplers.runners.reroll import Reroll
from samplers.sources.base import Progress, Source, no_progress
from samplers.sources.prompt import Prompt

SEEDS, TOKENS = 12, 40
DECISIVE = math.log(1000)  # A likelihood ratio that settles a question.
ROUNDING = 1e-4  # A token just across a cut can be rounding, so none counts as less likely than this.
FIT_LEVEL = 0.001
Observed = Sequence[tuple[Reroll, list[Row]]]


class Verdict(NamedTuple):
    fits: bool
    ignored: list[str]
    seeds_repeat: bool
    sentences: list[str]


class _Score(NamedTuple):
    likelihood: float
    impossible: int
    quantiles: list[float]  # Uniform on 0–1 if the choices come from this preset.


def _score(preset: Preset, observed: Observed) -> _Score:
    generator, likelihood, impossible, quantiles = np.random.default_rng(1), 0.0, 0, []
    for reroll, rows in observed:
        sampler = Sampler(preset, reroll.task.seed, vocabulary=reroll.vocabulary, history=reroll.task.context.tokens)
        for token, row in zip(reroll.tokens, rows, strict=True):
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


def _write(
    source: Source, prompt: Prompt, preset: Preset, seeds: range, progress: Progress
) -> list[tuple[Reroll, list[Row]]]:
    tasks = [
        task._replace(max_tokens=TOKENS, stop=()) for task in tasks_for(source.encode(prompt), prompt, [preset], seeds)
    ]
    run = Run(source, tasks, reuse=False)
    run.complete(progress)
    return [(r, [source.row(r.task.context, r.tokens[:index]) for index in range(len(r.picks))]) for r in run.rerolls]


def verify(source: Source, prompt: Prompt, preset: Preset, progress: Progress = no_progress) -> Verdict:
    from scipy.stats import kstest

    if not source.engine:
        raise LabError("Verifying needs a server as the source.")
    sent, _, lost = translate(preset, source.engine)
    skipped = _untestable(sent, bool(source.encode(prompt).tokens))
    for key in skipped:
        sent = _off(sent, key)
    observed = _write(source, prompt, sent, range(1, SEEDS + 1), progress)
    again = _write(source, prompt, sent, range(1, 4), progress)
    repeats = all(first.tokens == second.tokens for (first, _), (second, _) in zip(observed, again, strict=False))

    meant = sent  # What the numbers ask for, whether or not the chain lists their samplers.
    for key in _switches(sent):
        meant = set_value(meant, key, engine_of(sent).given(sent)[key]) if key in sent.values else meant
    ignored, score = [], _score(meant, observed)
    while gains := {key: _score(_off(meant, key), observed).likelihood - score.likelihood for key in _switches(meant)}:
        key = max(gains, key=gains.__getitem__)
        if gains[key] < DECISIVE:
            break
        ignored.append(key)
        meant = _off(meant, key)
        score = _score(meant, observed)
    count = len(score.quantiles)
    rest_fits = count > 0 and score.impossible <= 0.01 * count and kstest(score.quantiles, "uniform").pvalue > FIT_LEVEL

    reasons = {finding.key: finding.message for finding in check(sent)}
    sentences = [f"The server ignores {key}. {reasons.get(key, '')}".strip() for key in ignored]
    if rest_fits:
        sentences.append(
            f"{'Apart from that, its' if ignored else 'The server’s'} {count} choices fit what the app predicts."
        )
    else:
        sentences.append(
            f"Its choices do not fit the prediction: {score.impossible} of {count} should have been impossible. "
            "It may run the stages in another order, or add one."
        )
    for keys, what in (
        ([key for key, gain in gains.items() if gain <= -DECISIVE and rest_fits], "Seen at work"),
        ([key for key, gain in gains.items() if gain > -DECISIVE], "Too little effect on this prompt to tell"),
        (skipped, "Left off, as a server's log-probabilities cannot test them"),
    ):
        sentences += [f"{what}: {', '.join(keys)}."] if keys else []
    sentences += [f"Not sent: {loss}" for loss in lost]
    sentences.append(
        "The same seed gave the same text twice."
        if repeats
        else "This server's seeds do not repeat: the same seed gave another text."
    )
    return Verdict(bool(rest_fits) and not ignored, ignored, repeats, sentences)
