"""A pasted reply under each preset: where a stage overrules the model, and the chance of leaving a loop."""

from collections.abc import Sequence
from dataclasses import dataclass

from samplers.analysis.pasted_reply import Continued, PastedReply, Replayed
from samplers.data import Tokens
from samplers.errors import LabError
from samplers.experiments.spec import Monitor, OfPresets, Result, label
from samplers.sources.base import Source, live
from samplers.words import counted


class ReplaySpec(OfPresets, frozen=True, kw_only=True):
    pasted: str = ""
    seed: int = 1


@dataclass(frozen=True, kw_only=True)
class ReplayResult(Result[ReplaySpec]):
    tokens: Tokens
    texts: list[str]
    cycle_starts: list[int]  # Empty without a loop.
    period: int
    replayed: list[Replayed]  # For each preset: along the reply, and then along one more cycle.
    continued: Sequence[Continued | None]

    def escape(self, preset: int) -> float:
        return self.replayed[preset].leaving(len(self.tokens))


def run(source: Source, spec: ReplaySpec, progress: Monitor) -> ReplayResult:
    reply = PastedReply(live(source, "Replaying needs"), spec.prompt, spec.pasted)
    progress.caveats = spec.dropped_turns(source, [reply.asked])
    period, share = len(reply.next_cycle), 0.4 if reply.next_cycle else 1
    replayed = reply.replay(spec.presets, range(len(reply.tokens) + period), progress.between(0, share))
    caveats = [
        own.doubt.about(f"Some odds of {label(index, spec.presets[index])} are")
        for index, own in enumerate(replayed)
        if own.doubt
    ]
    continued: list[Continued | None] = []
    for index, preset in enumerate(spec.presets if period else ()):
        done = share + (1 - share) * index / len(spec.presets)
        try:
            continued.append(reply.continued(preset, spec.seed, progress.between(done, done, "Continuing the reply")))
        except LabError as error:  # A server's lists may not settle a draw.
            continued.append(None)
            caveats.append(f"{label(index, preset)} has no real continuations. {error}")
    return ReplayResult(
        spec=spec,
        tokens=reply.tokens,
        texts=source.vocabulary.texts(reply.tokens),
        cycle_starts=reply.cycle_starts,
        period=period,
        replayed=replayed,
        continued=continued,
        basis=f"the reply's {counted(len(reply.tokens), 'token')}, after your prompt",
        caveats=caveats,
    )
