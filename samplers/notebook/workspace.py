"""The person's state: everything that they have chosen, and nothing that was computed from it."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from samplers.analysis.occupancy import BucketRange
from samplers.analysis.search import Goal
from samplers.engines.starters import ADAPTIVE, DEFAULTS
from samplers.errors import blaming
from samplers.experiments.blind import Vote
from samplers.experiments.position import Cursor
from samplers.experiments.replies import Branch
from samplers.experiments.spec import NO_PROMPT, Inputs, Spec, label
from samplers.experiments.sweep import USUAL_AXES, Axis
from samplers.preset import Preset
from samplers.sources.base import Spelling
from samplers.sources.spec import SourceSpec
from samplers.tasks.task import Task

S = TypeVar("S", bound=Spec)
STARTING_PRESETS = (DEFAULTS, ADAPTIVE)
# These name tokens of the replies to one prompt from one model, and mean nothing on another.
NO_PLACE: dict[str, Any] = {"path": Spelling(), "cursor": None, "branches": ()}
NEW_SOURCE: dict[str, Any] = NO_PLACE | {"position": None, "first_row": 0}


class Workspace(Inputs, frozen=True, kw_only=True):
    """A Spec's field is filled from the field or property of the same name here."""

    presets: tuple[Preset, ...] = STARTING_PRESETS
    focus: int = 0  # The preset that single-preset pages work on.
    more_prompts: tuple[str, ...] = ()
    seed: int = 1
    unlikely: float = 0.01
    first_row: int = 0  # Of a dump, for whatever is measured along its text.
    positions: int = 256
    last_model: SourceSpec | None = None  # As last typed, whether or not it opened.
    last_server: SourceSpec | None = None
    tabs: dict[str, str] = msgspec.field(default_factory=dict)  # The view chosen on each page.
    follows: bool = True  # Whether slow work follows the sliders.
    # For each experiment whose run the person stopped, the digest of its Spec.
    stopped: dict[str, str] = msgspec.field(default_factory=dict)
    # Tune
    rerolls: int = 3
    position: int | None = None  # A dump's row; None is where the dump likes to open.
    path: Spelling = Spelling()
    path_seed: int = 1
    fresh: bool = False
    cursor: Cursor | None = None
    branches: tuple[Branch, ...] = ()  # A stack: Back returns to the one before.
    word: str = ""
    log_scale: bool = False
    fixed_buckets: bool = False
    # Compare
    seeds: int = 8
    budget: int = 400
    depth: int = 0
    votes: tuple[Vote, ...] = ()
    revealed: bool = False
    duel: tuple[int, ...] = ()
    tired: tuple[str, ...] = ()
    judge: str = ""
    judge_model: str = ""
    tasks: tuple[Task, ...] = ()
    task_seeds: int = 0
    reply_cap: int = 0
    pasted: str = ""
    spared: str = ""
    spared_prompt: str = ""
    loop_keys: tuple[str, ...] = ()
    # Adaptive-p and Presets
    step: int | None = None
    case: str = ""
    target: str = "vllm"
    # Sweep
    axes: tuple[Axis, ...] = USUAL_AXES
    measure: str = "entropy"
    keys: tuple[str, ...] = ("temperature",)
    goals: tuple[Goal, ...] = (Goal("entropy", "=", 1.5),)
    like: Preset | None = None
    carry_from: str | None = None
    confirm: bool = True
    on_tasks: bool = False
    # Cost
    buckets: BucketRange = BucketRange()
    tokens_per_second: float = 30.0

    @classmethod
    def from_data(cls, data: Any) -> "Workspace":
        with blaming("These saved settings cannot be read", msgspec.ValidationError):
            workspace = msgspec.convert(data, cls)
        return workspace.with_presets(workspace.presets)

    @property
    def preset(self) -> Preset:
        return self.presets[self.focus]

    @property
    def pair(self) -> tuple[Preset, ...]:
        return self.presets[:2]

    @property
    def start(self) -> int | None:
        return self.position

    @property
    def branch(self) -> Branch | None:
        return self.branches[-1] if self.branches else None

    def label(self, index: int) -> str:
        return label(index, self.presets[index])

    def with_presets(self, presets: Sequence[Preset]) -> "Workspace":
        """There are always two or more, and the focus is on one of them."""
        presets = (*presets, *(self.presets + STARTING_PRESETS)[len(presets) : 2])
        return self.but(presets=presets, focus=min(self.focus, len(presets) - 1))

    def with_preset(self, index: int, preset: Preset) -> "Workspace":
        before = (self.presets + (DEFAULTS,) * index)[:index]
        return self.but(presets=(*before, preset, *self.presets[index + 1 :]), focus=index)

    def spec(self, kind: type[S], **overrides: Any) -> S:
        own = {field: getattr(self, field) for field in kind.__struct_fields__ if hasattr(self, field)}
        return kind(**own | overrides)

    def restoring(self, specs: Sequence[Spec]) -> "Workspace":
        """The state from which these Specs are built again. Opening their source is left to the caller."""
        given = {field: getattr(spec, field) for spec in specs for field in spec.__struct_fields__}
        if given["prompt"] == NO_PROMPT:  # A dump uses none, so the person's own stay.
            given = {field: value for field, value in given.items() if field not in ("prompt", "more_prompts")}
        else:
            given = NO_PLACE | given
        if given.get("tasks") == ():  # It used none, so the person's own stay.
            del given["tasks"]
        restored = self.with_presets(getattr(specs[0], "presets", self.presets))
        for spec in specs:
            for index, preset in spec.lettered.items():
                restored = restored.with_preset(index, preset)
        given.setdefault("position", given.get("start", self.position))
        given |= {"branches": (given["branch"],)} if "branch" in given else {}
        given |= {"votes": merged_votes(self.votes, given["votes"])} if "votes" in given else {}
        given.setdefault("focus", self.focus)
        plain = {
            field: value
            for field, value in given.items()
            if field in self.__struct_fields__ and field not in ("source", "presets")
        }
        return restored.but(**plain, stopped={}).with_presets(restored.presets)


def merged_votes(own: Sequence[Vote], kept: Sequence[Vote]) -> tuple[Vote, ...]:
    return (*kept, *(vote for vote in own if vote not in kept))
