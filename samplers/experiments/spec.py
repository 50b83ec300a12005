"""What every experiment is made of: a Spec that holds all of its inputs, and a Result that carries its Spec."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_uppercase
from types import MappingProxyType
from typing import Any, Generic, Literal, Self, TypeVar

import msgspec
from msgspec import Struct

from samplers.analysis.reply_position import ReplyPosition
from samplers.analysis.row_sequence import MOST_LONG_LISTS, RowSequence, along_dump, along_replies, needs_long_lists
from samplers.engines.starters import DEFAULTS
from samplers.errors import require_within
from samplers.preset import Preset, plain
from samplers.runners import generate
from samplers.sources.base import LiveSource, Progress, Source, Spelling, live, no_progress
from samplers.sources.dumps.dump import Dump
from samplers.sources.prompt import MAX_REPLY_TOKENS, STORY_PROMPT, Prompt
from samplers.sources.spec import SourceSpec
from samplers.words import counted

LETTERS = (*ascii_uppercase, *(first + second for first in "AB" for second in ascii_uppercase))[:64]
MOST_IN_THE_APP = 6  # Presets.
MOST_SEEDS = 256
MAX_SEED = 2**32 - 2 - 1024
NO_PROMPT = Prompt()
# The range of each number, under the name that it has in every Spec and in the workspace.
_LIMITS = {
    "seed": ("The seed", 0, MAX_SEED),
    "rerolls": ("The number of rerolls", 1, 1024),
    "seeds": ("The number of seeds", 1, MOST_SEEDS),
    "task_seeds": ("The number of seeds", 0, MOST_SEEDS),
    "reply_cap": ("The reply length", 0, MAX_REPLY_TOKENS),
    "focus": ("The preset's number", 0, len(LETTERS) - 1),
    "unlikely": ("The share for a very unlikely pick", 0, 1),
    "positions": ("The number of positions", 1, 100_000),
    "depth": ("The depth", 0, 64),
    "budget": ("The number of branches", 1, 10_000_000),
    "tokens_per_second": ("The speed", 0.01, 1_000_000),
}
_LENGTHS = {
    "presets": ("The number of presets", 1, len(LETTERS)),
    "more_prompts": ("The number of further prompts", 0, 19),
    "tired": ("The number of tired phrases", 0, 10_000),
}

Status = Literal["done", "running", "stopped", "failed"]


def as_data(value: Any) -> Any:
    """Specs, presets and the like, as JSON holds them. `msgspec.convert` reads them back."""

    def settings(values: Any) -> dict[str, Any]:
        if not isinstance(values, MappingProxyType):
            raise NotImplementedError
        return {key: plain(key, setting) for key, setting in values.items()}

    return msgspec.to_builtins(value, enc_hook=settings)


def digest_of(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(as_data(value), order="sorted")).hexdigest()[:32]


def label(index: int, preset: Preset) -> str:
    return f"{LETTERS[index]}: {preset.name}" if preset.name else LETTERS[index]


class Inputs(Struct, frozen=True, kw_only=True):
    source: SourceSpec = SourceSpec()
    prompt: Prompt = STORY_PROMPT

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if name in _LIMITS:
                require_within(_LIMITS[name][0], getattr(self, name), *_LIMITS[name][1:])
            elif name in _LENGTHS:
                require_within(_LENGTHS[name][0], len(getattr(self, name)), *_LENGTHS[name][1:])

    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    @property
    def prompts(self) -> list[Prompt]:
        return [self.prompt, *map(self.prompt.asking, getattr(self, "more_prompts", ()))]

    def dropped_turns(self, source: Source, prompts: Sequence[Prompt] = ()) -> list[str]:
        """Says so, if the source does not get all of a chat. `prompts` are for a run that sets its own reply length."""
        if not isinstance(source, LiveSource) or not self.prompt.drop_turns:
            return []
        prompts = prompts or self.prompts
        most = max(len(prompt.messages) - len(source.fitting(prompt).messages) for prompt in prompts)
        return [
            f"The chat and its reply do not fit in the context of {source.context_size:,} tokens, so "
            f"{'up to ' * (len(prompts) > 1)}{counted(most, 'old turn')} had to be left out."
        ] * bool(most)


class Spec(Inputs, frozen=True, kw_only=True):
    """A result is out of date when its Spec is not the current one."""

    @property
    def lettered(self) -> dict[int, Preset]:
        """The presets that it measures, by the number of their letter."""
        raise NotImplementedError

    @property
    def prompts(self) -> list[Prompt]:
        """Those of its tasks, if it has any."""
        return [task.asked_in(self.prompt) for task in getattr(self, "tasks", ())] or super().prompts

    def same_as(self, other: "Spec") -> bool:
        names = ([preset.name for preset in spec.lettered.values()] for spec in (self, other))
        return self == other and next(names) == next(names)

    def digest(self) -> str:
        return digest_of(self)

    def fitted_to(self, source: Source) -> Self:
        """With whatever this source does not use left out, and whatever it decides filled in."""
        if isinstance(source, Dump):
            position = getattr(self, "position", getattr(self, "start", None))
            position = source.opening_position if position is None else position
            fitted = {"prompt": NO_PROMPT, "more_prompts": (), "path": Spelling()}
            fitted |= {"position": position, "start": source.stretch_at(position).start}
        else:
            has_template = not isinstance(source, LiveSource) or source.has_template
            fitted = {
                "prompt": self.prompt if has_template else self.prompt.as_raw(),
                "position": None,
                "start": None,
                "first_row": 0,
            }
        return self.but(source=source.spec, **{name: fitted[name] for name in self.__struct_fields__ if name in fitted})


class OfOnePreset(Spec, frozen=True, kw_only=True):
    preset: Preset = DEFAULTS
    focus: int = 0  # Its letter's number.

    @property
    def lettered(self) -> dict[int, Preset]:
        return {self.focus: self.preset}


class OfPresets(Spec, frozen=True, kw_only=True):
    presets: tuple[Preset, ...] = (DEFAULTS,)

    @property
    def lettered(self) -> dict[int, Preset]:
        return dict(enumerate(self.presets))


class AlongRows(OfOnePreset, frozen=True, kw_only=True):
    """A dump's rows from `first_row` on, or the rows along a reply that the preset writes."""

    first_row: int = 0
    seed: int = 1
    positions: int = 256  # At most.

    def rows(
        self,
        source: Source,
        progress: Progress,
        others: Sequence[Preset] = (),
        replies: int = 1,
        unbroken: bool = False,
    ) -> RowSequence:
        """`others` are the presets that will be measured beside this one."""
        if isinstance(source, Dump):
            return along_dump(source, self.first_row, self.positions, unbroken)
        model, most = live(source, "This needs"), self.positions
        seeds, measures_all = range(self.seed, self.seed + replies), replies * self.prompt.max_tokens <= 2 * most
        rerolls = generate(model, self.prompt, [self.preset], seeds, keeps_rows=measures_all).complete(progress)
        if needs_long_lists(model, rerolls[0].request.context, [self.preset, *others]):
            most = min(most, MOST_LONG_LISTS)
        return along_replies(model, rerolls, most, progress, unbroken)


def locate(
    source: Source, prompt: Prompt, position: int | None, path: Spelling, seed: int, progress: Progress
) -> ReplyPosition:
    """A dump's row, or the point that a model reaches after the prompt and `path`."""
    if isinstance(source, Dump):
        return ReplyPosition.in_dump(source, position or 0, seed)
    model = live(source, "This needs")
    return ReplyPosition.at(model, model.encode(prompt), model.tokens_of(path), seed, progress)


def place_in_words(at: ReplyPosition) -> str:
    where = (
        f"row {at.context.start + len(at.path)}"
        if isinstance(at.source, Dump)
        else f"token {len(at.path)} of the reply"
    )
    return f"{where}, after “…{text}”" if (text := " ".join(at.text_before(40).split())) else where


SpecT = TypeVar("SpecT", bound=Spec, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Result(Generic[SpecT]):
    """Plain data. A number that cannot be known is NaN, and `caveats` says why."""

    spec: SpecT
    basis: str = ""  # What the numbers rest on, to follow "Measured on".
    caveats: Sequence[str] = ()
    status: Status = "done"
    presenter: Any = field(default=None, repr=False, compare=False)  # Its experiment, for the methods below.

    @property
    def verdict(self) -> str:
        return self.presenter.view(self).verdict

    def as_json(self) -> dict[str, Any]:
        return self.presenter.as_json(self)

    def records(self) -> list[dict[str, Any]]:
        """Rows for a data frame: one for each reply, or else those of its main table."""
        return self.presenter.records(self)

    def _repr_html_(self) -> str:
        return self.presenter.as_html(self)


ResultT = TypeVar("ResultT", bound=Result[Any])


class Monitor:
    """Hears a run's progress, and may end it by raising. The run leaves in `so_far` a way to get what it has."""

    def __init__(self, report: Progress = no_progress, resumes: bool = False) -> None:
        """With `resumes`, a long run keeps its replies on disk until it ends, and takes up those of an earlier try."""
        self._report, self.resumes = report, resumes
        self.so_far: Callable[[Status], Result[Any]] | None = None
        self.caveats: Sequence[str] = ()  # These hold for whatever the run comes to.

    def qualified(self, result: ResultT) -> ResultT:
        return replace(result, caveats=[*self.caveats, *result.caveats]) if self.caveats else result

    def unfinished(self, status: Status) -> Result[Any] | None:
        return self.qualified(so_far(status)) if (so_far := self.so_far) else None

    def __call__(self, share: float, activity: str) -> None:
        self._report(share, activity)

    def between(self, start: float, end: float, activity: str = "") -> Progress:
        """For one part of the work."""
        return lambda share, own: self(start + (end - start) * share, activity or own)
