"""Seeded replies from each preset; on a dump, seeded draws along the recorded text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from msgspec import Struct

from samplers.analysis.odds import Odds, compare_odds
from samplers.data import Tokens
from samplers.experiments.position import OfPair
from samplers.experiments.spec import Monitor, OfPresets, Result, Spec, Status
from samplers.preset import Preset
from samplers.runners import Run, requests_for
from samplers.runners.recorded import draw_along
from samplers.runners.reroll import Grid, ReplyRequest, Reroll
from samplers.sources.base import LiveSource, Progress, Source, Spelling, live
from samplers.sources.dumps.dump import STRETCH, Dump
from samplers.words import counted

BRANCH_TOKENS = 16  # A branch from the end of a reply still gets this many.


class Replies(NamedTuple):
    grid: Grid
    recorded: Tokens | None = None  # On a dump, the text that the draws ran along; empty if it recorded none.
    unknown_draws: str = ""

    @classmethod
    def of(cls, rerolls: Sequence[Reroll], seeds: int, presets: int) -> "Replies":
        rows = [rerolls[at : at + presets] for at in range(0, len(rerolls), presets)]
        return cls([rows[at : at + seeds] for at in range(0, len(rows), seeds)])

    @property
    def all(self) -> list[Reroll]:
        return [reroll for rows in self.grid for row in rows for reroll in row]

    def caveats(self, status: Status) -> list[str]:
        if self.recorded is not None:
            return [self.unknown_draws] if self.unknown_draws else []
        rerolls, found = self.all, []
        if cut := [len(reroll.picks) for reroll in rerolls if reroll.finish == "context"]:
            found.append(
                f"The context ran out in {len(cut)} of {counted(len(rerolls), 'reply', 'replies')}, after "
                f"{counted(max(cut), 'token')} at most. Shorten the prompt, have a chat's oldest turns dropped, or "
                "use a larger context if the model has one."
            )
        if failed := sum(reroll.finish == "failed" for reroll in rerolls):
            found.append(f"The server failed on {counted(failed, 'reply', 'replies')}.")
        if status in ("stopped", "failed"):
            done = sum(reroll.whole for reroll in rerolls)
            found.append(
                f"The run {'was stopped' if status == 'stopped' else 'failed'} with {done} of {len(rerolls)} replies "
                "finished."
            )
        return found


def start_replies(
    source: Source, spec: Spec, presets: Sequence[Preset], seeds: range, start: int | None
) -> tuple[Replies, Callable[[Progress], object]]:
    """The replies, and the function that writes them. They grow while it runs."""
    if isinstance(source, Dump):
        context = source.stretch_at(start or 0)
        drawn = [
            [draw_along(source, ReplyRequest(context, preset, seed, STRETCH)) for preset in presets] for seed in seeds
        ]
        doubt = next((doubt for row in drawn for _, doubt in row if doubt), None)
        recorded = (source.recorded(context, index) for index in range(source.room(context)))
        replies = Replies(
            [[[reroll for reroll, _ in row] for row in drawn]],
            tuple(token for token in recorded if token is not None),
            doubt.about("Some draws are") if doubt else "",
        )
        return replies, lambda _: None
    model = live(source, "Writing needs")
    run = Run(
        model,
        [request for prompt in spec.prompts for request in requests_for(model.encode(prompt), prompt, presets, seeds)],
    )
    return Replies.of(run.rerolls, len(seeds), len(presets)), run.complete


class RepliesSpec(OfPair, frozen=True, kw_only=True):
    start: int | None = None
    seed: int = 1
    rerolls: int = 3


class Branch(Struct, frozen=True):
    prompt: int
    row: int  # Its seed, counted from the first, so that a reroll moves it on too.
    forced: Spelling


class BranchSpec(OfPresets, frozen=True, kw_only=True):
    more_prompts: tuple[str, ...] = ()
    seed: int = 1
    branch: Branch


@dataclass(frozen=True, kw_only=True)
class RepliesResult(Result[Spec]):
    replies: Replies
    odds: Odds | None = None  # Of B against A, once the replies are written.


def _written(spec: Spec, replies: Replies, write: Callable[[Progress], object], progress: Monitor) -> RepliesResult:
    def so_far(status: Status) -> RepliesResult:
        return RepliesResult(spec=spec, replies=replies, caveats=replies.caveats(status), status=status)

    progress.so_far = so_far
    write(progress)
    return so_far("done")


def run(source: Source, spec: RepliesSpec, progress: Monitor) -> RepliesResult:
    seeds = range(spec.seed, spec.seed + spec.rerolls)
    result = _written(spec, *start_replies(source, spec, spec.pair, seeds, spec.start), progress)
    # On a server this could take longer than the replies did.
    if len(spec.pair) < 2 or not isinstance(source, LiveSource) or source.engine:
        return result
    return replace(result, odds=compare_odds(source, result.replies.all[::2], spec.pair, progress.between(1, 1)))


def run_branch(source: Source, spec: BranchSpec, progress: Monitor) -> RepliesResult:
    model, prompt = live(source, "A branch needs"), spec.prompts[spec.branch.prompt]
    context, forced = model.encode(prompt), model.tokens_of(spec.branch.forced)
    length, seed = max(prompt.max_tokens, len(forced) + BRANCH_TOKENS), spec.seed + spec.branch.row
    writing = Run(model, [ReplyRequest(context, preset, seed, length, prompt.stop, forced) for preset in spec.presets])
    return _written(spec, Replies([[writing.rerolls]]), writing.complete, progress)
