"""Reads what was stored in format 1."""

from typing import Any

from samplers.experiments.blind import Vote, tallies_of
from samplers.experiments.spec import NO_PROMPT, as_data, digest_of
from samplers.notebook.workspace import Workspace
from samplers.preset import Preset
from samplers.registry import experiment
from samplers.sources.dumps.dump import STRETCH
from samplers.views.blind import tally_sentences

OLDER_FIGURES = "Version 0.1 kept this, and could show wrong figures from a dump or a server. Re-run it to check them."


def workspace_from_format_1(setup: dict[str, Any]) -> Workspace:
    presets = [as_data(Preset.from_dict(preset)) for preset in setup["presets"]]
    # Its `depth` was never used.
    return Workspace.from_data(
        setup
        | {
            "presets": presets,
            "path": {"tokens": setup.get("path", ())},
            "depth": 0,
            "first_row": (setup.get("position") or 0) // STRETCH * STRETCH,
        }
    )


def entry_from_format_1(entry: dict[str, Any]) -> dict[str, Any]:
    kind, source, results = entry["kind"], entry["source"], entry["results"]
    workspace = workspace_from_format_1(entry["setup_data"])
    presets = workspace.presets[: len(entry["setup_data"]["presets"])]
    model, on_dump = str(source.get("name", "")), not source.keys() & {"context", "server"}
    prompts = digest_of(workspace.prompts)
    votes = tuple(
        Vote(
            model,
            prompts,
            presets[0],
            presets[max(winner, loser)],
            f"kept {entry.get('created')} {number}",
            "rival" if winner else "first",
        )
        for number, (winner, loser) in enumerate(entry.get("votes", ()))
    )
    workspace = workspace.but(votes=votes, fresh=kind == "position", depth=int(on_dump and kind == "openings"))
    used = workspace.but(prompt=NO_PROMPT, more_prompts=()) if on_dump else workspace
    results |= {
        "sentences": [*results.get("sentences", ()), *tally_sentences(tallies_of(votes), model, prompts, presets)],
        "caveats": [] if "context" in source else [OLDER_FIGURES],
    }

    def part(name: str, view: dict[str, Any], **overrides: Any) -> dict[str, Any]:
        spec = experiment(name).spec
        given = {
            "presets": presets,
            "pair": presets[:2],
            "more_prompts": () if name == "openings" else used.more_prompts,
        }
        own = {field: value for field, value in given.items() if field in spec.__struct_fields__}
        return {"kind": name, "spec_data": as_data(used.spec(spec, **own | overrides)), "view": view}

    if kind == "tune":
        parts = [part("position", results | {"texts": []}), part("replies", {"texts": results.get("texts", [])})]
    else:
        parts = [part("decays" if kind == "adaptive" else kind, results)]
    main = experiment(parts[0]["kind"])
    kept = {
        field: entry[field] for field in ("name", "kind", "source", "note", "versions", "created") if field in entry
    }
    return kept | {"page": main.page, "tab": main.tab, "parts": parts, "workspace": as_data(workspace), "format": 2}
