"""The options that the sampling commands share, and how such a command runs and prints its experiment."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial, reduce, wraps
from typing import TYPE_CHECKING, Any

import click

from samplers.cli.output import progress_bar, say, say_json, say_sentences, say_view
from samplers.errors import LabError
from samplers.parameters import ENGINE_NAMES

if TYPE_CHECKING:
    from samplers.experiments.spec import Result
    from samplers.notebook.workspace import Workspace
    from samplers.preset import Preset
    from samplers.sources.base import Progress, Source

engine_option = click.option(
    "--engine", type=click.Choice(ENGINE_NAMES, False), help="Read the preset's numbers as this engine would."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
position_option = click.option("--position", type=int, help="A dump's row, from 0.")
MODEL_OPTIONS = [
    click.option("--context", type=int, default=0, help="The most tokens in a text.  [default: the model's limit]"),
    click.option("--threads", type=int, default=0, help="CPU threads.  [default: the cores]"),
    click.option("--gpu-layers", type=int, default=-1, help="Layers on the GPU.  [default: all]"),
    click.option(
        "--width",
        type=int,
        default=0,
        help="The batch size whose arithmetic a model uses: 1 matches llama-server. For a server, requests at once.  "
        "[default: 8, or the server's slots]",
    ),
    click.option(
        "--cache-type",
        type=str.lower,
        metavar="TYPE",
        default="f16",
        show_default=True,
        help="q8_0 about halves the cache's memory, and q4_0 quarters it. Both change the texts.",
    ),
    click.option("--cpu-experts", is_flag=True, help="Keep a mixture-of-experts model's experts out of GPU memory."),
]
_SHARED = [
    click.argument("location", metavar="SOURCE"),
    click.option(
        "--preset",
        "preset_files",
        multiple=True,
        metavar="FILE",
        help='A preset in any format, a starter, or settings: "temperature=0.6 min_p=0.1".',
    ),
    engine_option,
    click.option(
        "--prompt", "prompts", multiple=True, metavar="TEXT", help="Sent through the chat template, unless --raw."
    ),
    click.option("--raw", is_flag=True, help="Continue the prompt as plain text."),
    click.option("--system", default="", help="A system prompt."),
    click.option("--reply-start", default="", help="Text that the reply starts with."),
    click.option("--chat", metavar="FILE", help="Messages, a SillyTavern chat, or a front end's request body."),
    click.option("--drop-turns", is_flag=True, help="Leave out a chat's oldest turns if it is too long for the model."),
    click.option("--thinking/--no-thinking", default=None, help="For thinking models."),
    click.option("--max-tokens", type=int, help="The reply's length.  [default: 64; for a task, 1,024]"),
    click.option("--stop", multiple=True, help="End the reply at this text."),
    click.option("--seed", type=int, default=1, show_default=True, help="Reroll i uses this plus i."),
    *MODEL_OPTIONS,
    click.option(
        "--vocabulary", default="", metavar="FILE", help="A GGUF or tokenizer.json, for a dump that has only ids."
    ),
    click.option("--model", default="", help="Which of a server's models. Its key goes in SAMPLER_LAB_API_KEY."),
    click.option("--save", metavar="NAME", help="Keep the experiment in the notebook."),
    json_option,
    click.option("--csv", "as_csv", is_flag=True, help="Print CSV: a row for each reply, or else the main table."),
]


class Invocation:
    """The source is opened when first needed, so that a command's own bad input is refused before a model loads."""

    def __init__(self, given: dict[str, Any], progress: "Progress", closing: ExitStack) -> None:
        self.given, self.progress, self._closing = given, progress, closing
        self.as_json, self.save_as = given["as_json"], given["save"]
        self._inputs = _inputs(given)

    @cached_property
    def source(self) -> "Source":
        from samplers.sources import open_source
        from samplers.sources.base import LiveSource

        source = self._closing.enter_context(open_source(self._inputs.source, self.progress))
        if not isinstance(source, LiveSource) and (self.given["prompts"] or self.given["chat"]):
            say("Note: a dump is a recording, so the prompt is not used.", error=True)
        return source

    @cached_property
    def inputs(self) -> "Workspace":
        """What the shared options say. Inline settings, or none at all, are for a server's own engine."""
        from samplers.formats.inline import is_inline, preset_named
        from samplers.preset import Preset

        engine, names = (
            self.given["engine"] or getattr(self.source, "engine", "") or "llama.cpp",
            self.given["preset_files"],
        )
        files = iter(self._inputs.presets)
        presets = tuple(preset_named(name, engine)[0] if is_inline(name) else next(files) for name in names)
        return self._inputs.but(
            presets=presets or (self._inputs.presets if self.given["has_request"] else (Preset(engine),))
        )

    def run(self, kind: str, show: "Callable[[Any], None] | None" = None, **fields: Any) -> Any:
        """Runs an experiment, prints it and keeps it. After a failure or Ctrl-C, the same for what had finished."""
        from samplers.experiments.spec import Monitor
        from samplers.registry import experiment

        if self.save_as is not None and not self.save_as.strip():
            raise LabError("An entry needs a name.")
        monitor, show = Monitor(self.progress, resumes=True), show or partial(self.show, kind)
        try:
            result = experiment(kind).run(self.source, self.inputs.spec(experiment(kind).spec, **fields), monitor)
        except (Exception, KeyboardInterrupt) as error:
            unfinished = monitor.unfinished("failed" if isinstance(error, Exception) else "stopped")
            if unfinished and experiment(kind).view(unfinished).texts:
                self._save(kind, unfinished)
                show(unfinished)
            raise
        self._save(kind, result)  # First, so that a closed pipe cannot lose it.
        show(result)
        return result

    def show(self, kind: str, result: "Result[Any]") -> None:
        from samplers.registry import experiment
        from samplers.views.exports import records_csv

        if self.given["as_csv"]:
            click.echo(records_csv(experiment(kind).records(result)).encode(), nl=False)
            say_sentences(experiment(kind).view(result), error=True)
        elif self.as_json:
            say_json(experiment(kind).as_json(result))
        else:
            say_view(experiment(kind).view(result))

    def _save(self, kind: str, result: "Result[Any]") -> None:
        if self.save_as is not None:
            from samplers.notebook.entry import Part, new_entry
            from samplers.notebook.store import Notebook

            number = Notebook().add(new_entry(self.save_as, [Part.of(kind, result)], self.source.identity()))
            say(f"Kept in the notebook as entry {number}.", error=True)


def read_preset_option(name: str, engine: str | None) -> "Preset":
    from samplers.formats.inline import preset_named

    preset, findings = preset_named(name, engine)
    for finding in findings:
        say(f"Note: {finding}", error=True)
    return preset


def text_of_file(name: str) -> str:
    from samplers.paths import typed_path
    from samplers.text_files import MEGABYTE, decoded, read_limited

    return decoded(read_limited(typed_path(name), MEGABYTE))


def _prompt(given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The prompt, and the rest of the request body if it came from one."""
    from msgspec.structs import replace

    from samplers.paths import typed_path
    from samplers.sources import chats
    from samplers.sources.prompt import STORY_PROMPT, Message, Prompt
    from samplers.text_files import read_limited

    prompt, request = (
        chats.read_chat(read_limited(typed_path(given["chat"]), chats.MAX_BYTES))
        if given["chat"]
        else (STORY_PROMPT, {})
    )
    if given["raw"] and given["chat"]:
        raise LabError("--raw and --chat cannot be used together.")
    prompt = Prompt(raw=prompt.last_text) if given["raw"] else prompt
    prompt = prompt.asking(given["prompts"][0]) if given["prompts"] else prompt
    if given["system"]:
        prompt = replace(
            prompt, messages=(Message("system", given["system"]), *(m for m in prompt.messages if m.role != "system"))
        )
    changes = {
        key: given[key] for key in ("reply_start", "thinking", "max_tokens", "stop") if given[key] not in (None, "", ())
    }
    return replace(prompt, drop_turns=given["drop_turns"], **changes), request


def _inputs(given: dict[str, Any]) -> "Workspace":
    """With the presets that come from files. Inline ones wait until the source's engine is known."""
    import json

    from samplers.formats import read_preset
    from samplers.formats.inline import is_inline
    from samplers.notebook.workspace import Workspace
    from samplers.preset import Preset
    from samplers.sources import anchored
    from samplers.sources.spec import SourceSpec

    json.dumps(given, default=str, ensure_ascii=False).encode()  # Refuses arguments that are not UTF-8.
    if given["as_json"] and given["as_csv"]:
        raise LabError("--json and --csv cannot be used together.")
    prompt, request = _prompt(given)
    presets = tuple(read_preset_option(name, given["engine"]) for name in given["preset_files"] if not is_inline(name))
    given["has_request"] = bool(request)
    if request and not given["preset_files"]:
        presets = (read_preset(json.dumps(request), given["engine"]).preset,)
    return Workspace(
        source=anchored(SourceSpec(**{name: given[name] for name in SourceSpec.__struct_fields__})),
        prompt=prompt,
        presets=presets or (Preset(),),
        more_prompts=given["prompts"][1:],
        seed=given["seed"],
        path_seed=given["seed"],
        position=0,
    )


def with_options(*options: Any) -> Callable[[Any], Any]:
    return lambda function: reduce(lambda inner, option: option(inner), reversed(options), function)


def sampling_command(*own_options: Any, several: bool = False) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a command of a function that takes an `Invocation` and its own options."""

    def make(function: Callable[..., None]) -> click.Command:
        own = function.__code__.co_varnames[1 : function.__code__.co_argcount]

        @wraps(function)
        def command(**given: Any) -> None:
            if not several and max(len(given["preset_files"]), len(given["prompts"])) > 1:
                raise LabError("This command takes one --preset and one --prompt. Use compare for several.")
            with progress_bar() as progress, ExitStack() as closing:
                function(Invocation(given, progress, closing), **{name: given[name] for name in own})

        return click.command()(with_options(_SHARED[0], *own_options, *_SHARED[1:])(command))

    return make
