"""A blind test: two unlabelled texts from one seed, round after round. No text has been seen before."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from samplers.engines.effect import ignores_seed
from samplers.experiments.replies import Replies
from samplers.experiments.spec import LETTERS, Monitor, OfPresets, Result, Status, digest_of
from samplers.preset import Preset
from samplers.runners import Run, requests_for
from samplers.runners.reroll import Reroll
from samplers.sources.base import Source, live

Choice = Literal["first", "rival", "neither"]
FIRST_SEED, SEED_SPAN = 1 << 30, 1 << 29  # Far from the seeds that the other views show.


class Vote(Struct, frozen=True):
    """It names what wrote its texts, so it stays true when the sliders or the prompts move on."""

    model: str
    prompts: str  # Their digest.
    first: Preset
    rival: Preset
    round: str
    choice: Choice

    @property
    def question(self) -> tuple[str, str, Preset, Preset, str]:
        return self.model, self.prompts, self.first, self.rival, self.round


class BlindSpec(OfPresets, frozen=True, kw_only=True):
    more_prompts: tuple[str, ...] = ()
    seed: int = 1
    seeds: int = 8  # For each rival.
    duel: tuple[int, ...] = ()  # Two presets to test alone, rather than each against A.
    votes: tuple[Vote, ...] = ()
    revealed: bool = False

    @property
    def contenders(self) -> tuple[int, ...]:
        """The first, and then its rivals."""
        return self.duel if self.duel and max(self.duel) < len(self.presets) else tuple(range(len(self.presets)))


class Round(NamedTuple):
    id: str  # A digest of its texts, which also shuffles the rounds and their sides.
    rival: int
    prompt: int
    texts: tuple[str, str]  # As shown, left then right.
    choices: tuple[Choice, Choice]  # What a vote for each side means.


class Tally(NamedTuple):
    model: str
    prompts: str
    first: Preset
    rival: Preset
    counts: Counter[Choice]


@dataclass(frozen=True, kw_only=True)
class BlindResult(Result[BlindSpec]):
    model: str
    replies: Replies  # Each row is one pair: the first preset's reply, and a rival's.
    rivals: list[int]  # For each row of a prompt.
    pairs: int  # Of finished texts, including those that are the same.
    rounds: list[Round]
    waiting: list[Round]
    tallies: list[Tally]

    def vote(self, round_: Round, choice: Choice) -> Vote:
        sides = (self.spec.presets[at] for at in (self.spec.contenders[0], round_.rival))
        first, rival = (Preset(p.engine, p.values, p.name) for p in sides)
        return Vote(self.model, digest_of(self.spec.prompts), first, rival, round_.id, choice)


def tallies_of(votes: tuple[Vote, ...]) -> list[Tally]:
    groups: dict[tuple[str, str, Preset, Preset], Counter[Choice]] = {}
    for vote in votes:
        groups.setdefault((vote.model, vote.prompts, vote.first, vote.rival), Counter())[vote.choice] += 1
    return [Tally(*pair, counts) for pair, counts in groups.items()]


def _as_shown(reroll: Reroll) -> str:
    """One that was cut off goes back to its last whole sentence, if that leaves most of it."""
    text = reroll.text
    if not reroll.was_cut:
        return text
    end = max((found.end() for found in re.finditer(r"[.!?…。！？][\"'”’*)]*(?=\s|$)", text)), default=0)
    return f"{text[:end] if 2 * end > len(text) else text} […]"


def _result(spec: BlindSpec, model: str, replies: Replies, rivals: list[int], status: Status) -> BlindResult:
    pairs = [
        (rival, prompt, _as_shown(first), _as_shown(other))
        for prompt, rows in enumerate(replies.grid if status != "running" else ())
        for rival, (first, other) in zip(rivals, rows, strict=True)
        if first.whole and other.whole
    ]
    rounds, seen = [], set[str]()
    for rival, prompt, first, other in pairs:
        if first != other and seen.isdisjoint((first, other)):
            seen |= {first, other}
            digest = digest_of((first, other))[:16]
            swapped = int(digest, 16) % 2
            sides: tuple[Choice, Choice] = ("rival", "first") if swapped else ("first", "rival")
            rounds.append(Round(digest, rival, prompt, (other, first) if swapped else (first, other), sides))
    played = {vote.question for vote in spec.votes}
    shared = (model, digest_of(spec.prompts), spec.presets[spec.contenders[0]])
    fixed = [
        f"{LETTERS[at]} writes the same reply with every seed, so it gets one round a prompt, and may be known."
        for at in spec.contenders
        if ignores_seed(spec.presets[at])
    ]
    return BlindResult(
        spec=spec,
        model=model,
        replies=replies,
        rivals=rivals,
        pairs=len(pairs),
        rounds=rounds,
        waiting=sorted(one for one in rounds if (*shared, spec.presets[one.rival], one.id) not in played),
        tallies=tallies_of(spec.votes),
        caveats=[*replies.caveats(status), *fixed],
        status=status,
    )


def _seeds(spec: BlindSpec, first: Preset, rival: Preset, letter: int) -> range:
    """They change with either preset, or the unchanged one's texts would come round again."""
    named = (spec.seed, letter, *((preset.engine, preset.values) for preset in (first, rival)))
    start = FIRST_SEED + int(digest_of(named), 16) % SEED_SPAN
    return range(start, start + spec.seeds)


def run(source: Source, spec: BlindSpec, progress: Monitor) -> BlindResult:
    model, (first, *others) = live(source, "A blind test needs"), spec.contenders
    duels = {rival: (spec.presets[first], spec.presets[rival]) for rival in others}
    writing = Run(
        model,
        [
            request
            for prompt in spec.prompts
            for rival, pair in duels.items()
            for request in requests_for(model.encode(prompt), prompt, pair, _seeds(spec, *pair, rival))
        ],
    )
    rivals = [rival for rival in others for _ in range(spec.seeds)]
    replies = Replies.of(writing.rerolls, len(rivals), 2)
    progress.so_far = lambda status: _result(spec, model.name, replies, rivals, status)
    writing.complete(progress)
    return _result(spec, model.name, replies, rivals, "done")
