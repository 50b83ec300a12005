"""A blind test: two unlabelled texts from one seed, round after round."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from samplers.experiments.replies import Replies, start_replies
from samplers.experiments.spec import Monitor, OfPresets, Result, Status, digest_of
from samplers.preset import Preset
from samplers.sources.base import Source, live

Choice = Literal["first", "rival", "neither"]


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
    seeds: int = 8
    votes: tuple[Vote, ...] = ()
    revealed: bool = False


class Round(NamedTuple):
    id: str  # A digest of its texts, which also shuffles the rounds and their sides.
    rival: int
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
    replies: Replies
    pairs: int  # Of finished texts, including those that are the same.
    rounds: list[Round]
    waiting: list[Round]
    tallies: list[Tally]

    def vote(self, round_: Round, choice: Choice) -> Vote:
        first, rival = (
            Preset(p.engine, p.values, p.name) for p in (self.spec.presets[0], self.spec.presets[round_.rival])
        )
        return Vote(self.model, digest_of(self.spec.prompts), first, rival, round_.id, choice)


def tallies_of(votes: tuple[Vote, ...]) -> list[Tally]:
    groups: dict[tuple[str, str, Preset, Preset], Counter[Choice]] = {}
    for vote in votes:
        groups.setdefault((vote.model, vote.prompts, vote.first, vote.rival), Counter())[vote.choice] += 1
    return [Tally(*pair, counts) for pair, counts in groups.items()]


def _result(spec: BlindSpec, model: str, replies: Replies, status: Status) -> BlindResult:
    pairs = [
        (rival, row[0].text, row[rival].text)
        for rows in (replies.grid if status != "running" else ())
        for row in rows
        for rival in range(1, len(row))
        if row[0].whole and row[rival].whole
    ]
    rounds = []
    for rival, first, other in dict.fromkeys(pair for pair in pairs if pair[1] != pair[2]):
        digest = digest_of((first, other))[:16]
        swapped = int(digest, 16) % 2
        sides: tuple[Choice, Choice] = ("rival", "first") if swapped else ("first", "rival")
        rounds.append(Round(digest, rival, (other, first) if swapped else (first, other), sides))
    played, shared = {vote.question for vote in spec.votes}, (model, digest_of(spec.prompts), spec.presets[0])
    waiting = sorted(one for one in rounds if (*shared, spec.presets[one.rival], one.id) not in played)
    return BlindResult(
        spec=spec,
        model=model,
        replies=replies,
        pairs=len(pairs),
        rounds=rounds,
        waiting=waiting,
        tallies=tallies_of(spec.votes),
        caveats=replies.caveats(status),
        status=status,
    )


def run(source: Source, spec: BlindSpec, progress: Monitor) -> BlindResult:
    model = live(source, "A blind test needs")
    replies, write = start_replies(model, spec, spec.presets, range(spec.seed, spec.seed + spec.seeds), None)
    progress.so_far = lambda status: _result(spec, model.name, replies, status)
    write(progress)
    return _result(spec, model.name, replies, "done")
