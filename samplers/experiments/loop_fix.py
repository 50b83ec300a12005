"""The mildest change to a preset that leaves a pasted loop, and spares a good reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samplers.analysis.pasted_reply import CONTINUATIONS, Continued, PastedReply
from samplers.analysis.statistics import LEVEL
from samplers.analysis.variation import check_variable, slider_range, variable_keys, varied
from samplers.engines import engine_of
from samplers.engines.profile import WINDOWS
from samplers.errors import LabError
from samplers.experiments.spec import Monitor, OfOnePreset, Result
from samplers.parameters import PARAMETERS, STAGES
from samplers.preset import Preset
from samplers.sources.base import Source, live

AGAINST_LOOPS = ("dry_multiplier", "repeat_penalty", "presence_penalty", "frequency_penalty")
LEAVES = 0.9  # The chance, and then the share of real continuations, that counts as leaving.
STEPS, ROUNDS, CYCLES_IN_VIEW = 24, 6, 4


class LoopFixSpec(OfOnePreset, frozen=True, kw_only=True):
    pasted: str = ""
    spared: str = ""  # A good reply.
    spared_prompt: str = ""  # Its last turn, if that is not the loop's.
    loop_keys: tuple[str, ...] = ()  # What may change. Empty is the engine's penalties.
    seed: int = 1


class Fix(NamedTuple):
    key: str  # Empty for the preset as it is.
    preset: Preset
    escape: float
    changed: float = 0.0  # The share of draws on the spared text.
    overruled: int = 0  # Tokens of the spared text, beyond those that the preset as it is overrules.
    continued: Continued | None = None
    is_confirmed: bool = False

    @property
    def leaves(self) -> bool:
        return self.continued is not None and self.continued.left_loop >= LEAVES * self.continued.count


@dataclass(frozen=True, kw_only=True)
class LoopFixResult(Result[LoopFixSpec]):
    own: Fix
    fixes: Sequence[Fix]  # For each key: its mildest value that works, or else the one that came nearest.

    @property
    def found(self) -> Fix | None:
        working = (fix for fix in (self.own, *self.fixes) if fix.is_confirmed)
        return min(working, key=lambda fix: fix.changed, default=None)

    @property
    def preset(self) -> Preset | None:
        return self.found.preset if self.found else None


def _ladder(preset: Preset, key: str, period: int) -> list[Preset]:
    """Ever further from the present value. A window too short to see the loop is widened."""
    engine, (low, high) = engine_of(preset), slider_range(key)
    window, now = STAGES[engine.stage_of(key)].window if PARAMETERS[key].stage else "", engine.given(preset)[key]
    if window in engine.keys and window != key and engine.settings(preset)[WINDOWS[window]] < CYCLES_IN_VIEW * period:
        preset = preset.updated(**{window: max(CYCLES_IN_VIEW * period, 64)})
    ends = [high] if key in AGAINST_LOOPS else [high, low]
    values = [now + (end - now) * share**2 for share in np.linspace(0, 1, STEPS + 1)[2:] for end in ends]
    presets = dict.fromkeys(varied(preset, [key], [round(value, 2)]) for value in values)
    return [one for one in presets if not engine.refused(one)]


def _does_better(fix: Fix, own: Fix) -> bool:
    from scipy.stats import fisher_exact

    counts = [(one.left_loop, one.count - one.left_loop) for one in (fix.continued, own.continued) if one]
    return bool(fisher_exact(counts, alternative="greater").pvalue < LEVEL)


def run(source: Source, spec: LoopFixSpec, progress: Monitor) -> LoopFixResult:
    model, preset = live(source, "Leaving a loop needs"), spec.preset
    keys = spec.loop_keys or [key for key in AGAINST_LOOPS if key in variable_keys(preset)]
    check_variable(preset, keys)
    looped = PastedReply(model, spec.prompt, spec.pasted)
    if not (period := len(looped.next_cycle)):
        raise LabError("This reply does not end in a loop. Paste it as far as the third repeat, at least.")
    prompt = spec.prompt.asking(spec.spared_prompt) if spec.spared_prompt else spec.prompt
    good = PastedReply(model, prompt, spec.spared) if spec.spared.strip() else looped
    spared = range(len(good.tokens) if good is not looped else max(looped.cycle_starts[1], 1))

    tried = [("", preset), *((key, one) for key in keys for one in _ladder(preset, key, period))]
    presets, done = [one for _, one in tried], len(looped.tokens)
    in_loop = looped.replay(
        presets, range(done, done + period), progress.between(0, 0.1, "Trying settings on the loop")
    )
    on_good = good.replay(presets, spared, progress.between(0.1, 0.3, "Trying them on the good text"))
    if doubt := next((one.doubt for one in (*in_loop, *on_good) if one.doubt), None):
        raise LabError(doubt.about("What these settings do is"))
    own, *fixes = (
        Fix(key, one, loop.leaving(), float(text.changed.mean()), len(text.overruled.keys() - on_good[0].overruled))
        for (key, one), loop, text in zip(tried, in_loop, on_good, strict=True)
    )
    own = own._replace(changed=0.0, continued=looped.continued([preset], spec.seed, progress.between(0.3, 0.4))[0])
    own = own._replace(is_confirmed=own.leaves)
    queues = {key: [fix for fix in fixes if fix.key == key] for key in keys if not own.leaves}
    nearest = {key: max(queue, key=lambda fix: round(fix.escape, 2)) for key, queue in queues.items() if queue}
    queues = {key: [fix for fix in queue if fix.escape >= LEAVES] for key, queue in queues.items()}
    nearest |= {key: queue[0] for key, queue in queues.items() if queue}
    queues = {key: [fix for fix in queue if not fix.overruled] for key, queue in queues.items()}
    for number in range(ROUNDS):
        mildest = min((fix.changed for fix in nearest.values() if fix.is_confirmed), default=np.inf)
        if not (batch := [queue[0] for queue in queues.values() if queue and queue[0].changed < mildest]):
            break
        checking = progress.between(0.4 + 0.1 * number, 0.5 + 0.1 * number, "Checking on real continuations")
        for fix in batch:
            # The first to pass may have been lucky, so it must pass again on other seeds. Those are the ones reported.
            for seed in (spec.seed, spec.seed + (number + 1) * CONTINUATIONS):
                fix = fix._replace(continued=looped.continued([fix.preset], seed, checking)[0])
                if not (works := fix.leaves and _does_better(fix, own)):
                    break
            nearest[fix.key] = fix._replace(is_confirmed=works)
            # A loop can go on in other words. The steps lengthen, so that the rounds reach the strongest value.
            queues[fix.key] = [] if works else queues[fix.key][number + 1 :]
    return LoopFixResult(spec=spec, own=own, fixes=list(nearest.values()), basis="the pasted text, after your prompt")
