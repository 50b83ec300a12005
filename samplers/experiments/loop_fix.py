"""The mildest change to a preset that leaves a pasted loop, and spares a good reply."""

from collections.abc import Callable, Sequence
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
STEPS, CYCLES_IN_VIEW = 24, 4
TRIED_STEPS = (0, 1, 3, 6, 10, 15)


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


def _predicted(
    preset: Preset, keys: Sequence[str], looped: PastedReply, good: PastedReply, progress: Monitor
) -> list[Fix]:
    """The preset as it is, and then each step of each key's ladder. With no good reply, `good` is the looped one."""
    done, period = len(looped.tokens), len(looped.next_cycle)
    tried = [("", preset), *((key, one) for key in keys for one in _ladder(preset, key, period))]
    presets, cycle = [one for _, one in tried], range(done, done + period)
    spared = range(max(looped.cycle_starts[1], 1) if good is looped else len(good.tokens))
    in_loop = looped.replay(presets, cycle, progress.between(0, 0.1, "Trying settings on the loop"))
    on_good = good.replay(presets, spared, progress.between(0.1, 0.3, "Trying them on the good text"))
    doubts = {
        key: one.doubt for (key, _), *both in zip(tried, in_loop, on_good, strict=True) for one in both if one.doubt
    }
    if "" in doubts or doubts.keys() >= set(keys):
        raise LabError(next(iter(doubts.values())).about("What these settings do is"))
    progress.caveats = [*progress.caveats, *(doubt.about(f"What {key} would do is") for key, doubt in doubts.items())]
    return [
        Fix(key, one, loop.leaving(), float(text.changed.mean()), len(text.overruled.keys() - on_good[0].overruled))
        for (key, one), loop, text in zip(tried, in_loop, on_good, strict=True)
        if key not in doubts
    ]


def _mildest(ladder: Sequence[Fix], to_beat: float, confirm: Callable[[Fix, int], Fix]) -> Fix:
    """The first step that is confirmed, or else the nearest miss. One that changes `to_beat` or more is not tried."""
    leaving = [fix for fix in ladder if fix.escape >= LEAVES]
    nearest = leaving[0] if leaving else max(ladder, key=lambda fix: round(fix.escape, 2))
    sparing = [fix for fix in leaving if not fix.overruled]
    # A loop can go on in other words. The steps lengthen, so that a few tries reach the strongest value.
    for number, at in enumerate(at for at in TRIED_STEPS if at < len(sparing)):
        if sparing[at].changed >= to_beat or (nearest := confirm(sparing[at], number)).is_confirmed:
            break
    return nearest


def run(source: Source, spec: LoopFixSpec, progress: Monitor) -> LoopFixResult:
    model, preset = live(source, "Leaving a loop needs"), spec.preset
    keys = spec.loop_keys or [key for key in AGAINST_LOOPS if key in variable_keys(preset)]
    check_variable(preset, keys)
    looped = PastedReply(model, spec.prompt, spec.pasted)
    if not looped.next_cycle:
        raise LabError("This reply does not end in a loop. Paste it as far as the third repeat, at least.")
    progress.caveats = spec.dropped_turns(model, [looped.asked])
    prompt = spec.prompt.asking(spec.spared_prompt) if spec.spared_prompt else spec.prompt
    good = PastedReply(model, prompt, spec.spared) if spec.spared.strip() else looped
    own, *steps = _predicted(preset, keys, looped, good, progress)
    own = own._replace(changed=0.0, continued=looped.continued(preset, spec.seed, progress.between(0.3, 0.4)))
    own, fixes = own._replace(is_confirmed=own.leaves), list[Fix]()

    def confirm(fix: Fix, number: int) -> Fix:
        """The first to pass may have been lucky, so it must pass again on other seeds. Those are the ones reported."""
        start = 0.4 + 0.6 * len(fixes) / len(keys)
        checking = progress.between(start, start, f"Checking {fix.key} on real continuations")
        for seed in (spec.seed, spec.seed + (number + 1) * CONTINUATIONS):
            fix = fix._replace(continued=looped.continued(fix.preset, seed, checking))
            if not (fix.leaves and _does_better(fix, own)):
                return fix
        return fix._replace(is_confirmed=True)

    for key in () if own.leaves else keys:
        if ladder := [fix for fix in steps if fix.key == key]:
            to_beat = min((fix.changed for fix in fixes if fix.is_confirmed), default=np.inf)
            fixes.append(_mildest(ladder, to_beat, confirm))
    return LoopFixResult(spec=spec, own=own, fixes=fixes, basis="the pasted text, after your prompt")
