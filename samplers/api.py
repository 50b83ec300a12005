"""The experiments, from Python. Each returns a Result, which has `.records()` and shows itself in Jupyter."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import msgspec

from samplers.errors import LabError
from samplers.experiments.spec import Monitor, Result
from samplers.experiments.sweep import Axis
from samplers.formats.inline import preset_named
from samplers.preset import Preset
from samplers.registry import experiment
from samplers.sources import open_source
from samplers.sources.base import Source
from samplers.sources.chats import message_of
from samplers.sources.prompt import STORY_PROMPT, Prompt
from samplers.tasks.files import load_tasks

SourceLike = Source | str | os.PathLike[str]
PresetLike = Preset | Mapping[str, Any] | str | os.PathLike[str]


def _preset(given: PresetLike, engine: str) -> Preset:
    if isinstance(given, Preset):
        return given
    if isinstance(given, Mapping):
        return Preset.from_dict(given, None if "sampler_lab" in given else engine or None)
    return preset_named(os.fspath(given), usual_engine=engine)[0]


def _prompt(prompt: Prompt | str | Sequence[Mapping[str, Any]] | None, raw: bool, max_tokens: int | None) -> Prompt:
    if isinstance(prompt, str):
        prompt = Prompt(raw=prompt) if raw else Prompt().asking(prompt)
    elif not isinstance(prompt, Prompt):
        prompt = Prompt(tuple(message_of(dict(turn)) for turn in prompt)) if prompt else STORY_PROMPT
    return prompt if max_tokens is None else msgspec.structs.replace(prompt, max_tokens=max_tokens)


def _run(
    kind: str,
    source: SourceLike,
    presets: Iterable[PresetLike],
    *,
    prompt: Prompt | str | Sequence[Mapping[str, Any]] | None = None,
    raw: bool = False,
    max_tokens: int | None = None,
    **fields: Any,
) -> Any:
    one = experiment(kind)
    names = one.spec.__struct_fields__
    if unknown := [name for name in fields if name not in names]:
        raise LabError(f"There is no option {unknown[0]} here.")
    if isinstance(presets, str | Mapping):
        raise LabError("Give the presets as a list.")
    with nullcontext(source) if isinstance(source, Source) else open_source(source) as opened:
        read = tuple(_preset(given, getattr(opened, "engine", "")) for given in presets)
        given = {"prompt": _prompt(prompt, raw, max_tokens), "reply_cap": max_tokens or 0}
        given |= {"presets": read, "pair": read, "preset": read[0] if read else None}
        lists = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        spec = one.spec(**{name: value for name, value in given.items() if name in names} | fields | lists)
        result: Result[Any] = one.run(opened, spec, Monitor(resumes=True))
    return replace(result, presenter=one)


def compare(
    source: SourceLike, presets: Iterable[PresetLike], tasks: Any = None, rerolls: int | None = None, **options: Any
) -> Any:
    """Which preset to use. With tasks and no `rerolls`, it runs until that is settled."""
    if tasks is None:
        return _run("compare", source, presets, seeds=8 if rerolls is None else rerolls, **options)
    return _run("tasks", source, presets, tasks=load_tasks(tasks), task_seeds=rerolls or 0, **options)


def recommend(source: SourceLike, preset: PresetLike, tasks: Any = None, **options: Any) -> Any:
    """Sweeps families of samplers on real replies, and confirms the most promising on fresh seeds."""
    on_tasks: dict[str, Any] = {} if tasks is None else {"tasks": load_tasks(tasks), "on_tasks": True}
    return _run("recommend", source, [preset], **on_tasks, **options)


def replay(source: SourceLike, presets: Iterable[PresetLike], reply: str, **options: Any) -> Any:
    """What each preset makes of a reply's text."""
    return _run("replay", source, presets, pasted=reply, **options)


def leave_loop(source: SourceLike, preset: PresetLike, reply: str, spare: str = "", **options: Any) -> Any:
    """The mildest setting that leaves the loop in `reply`, and spares the text `spare`."""
    return _run("loop_fix", source, [preset], pasted=reply, spared=spare, **options)


def adaptive(source: SourceLike, preset: PresetLike = "Adaptive-p", **options: Any) -> Any:
    """What adaptive-p does to this preset, and whether that is a gain."""
    return _run("adaptive_worth", source, [preset], **options)


def generate(source: SourceLike, preset: PresetLike, rerolls: int = 1, **options: Any) -> Any:
    return _run("replies", source, [preset], rerolls=rerolls, **options)


def sweep(source: SourceLike, preset: PresetLike, vary: Mapping[str, tuple[Any, ...]], **options: Any) -> Any:
    """`vary` gives one key or two their lowest value, highest value and number of steps."""
    return _run("sweep", source, [preset], axes=tuple(Axis(key, *span) for key, span in vary.items()), **options)
