"""Compare's Replay view: a pasted reply under each preset, and the search for a way out of its loop."""

import htpy as h

from samplers.experiments.loop_fix import LoopFixResult
from samplers.experiments.replay import ReplayResult
from samplers.experiments.spec import LETTERS
from samplers.ui import widgets as w
from samplers.ui.panels.controls import ControlsPanel
from samplers.ui.session import Notice
from samplers.views.view import View


class ReplayView(ControlsPanel):
    def replay_view(self) -> h.Node:
        workspace = self.workspace
        if not self.can_write:
            return self.beside_controls(self.needs_model("Replaying asks the model about each token of your reply."))
        answers = f"It must answer the prompt that is set now: “…{' '.join(workspace.prompt.last_text[-70:].split())}”"
        box = [
            w.text_area("Paste a reply that looped, or one that was good", workspace.pasted, "paste", "pasted"),
            h.div(".row")[
                w.button("Replay", "dismiss", class_="primary"),  # Leaving the box sends its text.
                h.span(".muted.small.clip.grow", title=answers)[answers],
                w.button("Change the prompt", "open", "prompt"),
            ],
        ]
        if not workspace.pasted.strip():
            about = "This shows where each preset would overrule the model, and its chance of leaving a loop."
            return self.beside_controls(box, w.empty_state(about))
        return self.beside_controls(box, self.outcome(self.experiment("replay", "settled"), self._replayed))

    def _replayed(self, result: ReplayResult, view: View) -> h.Node:
        tables = [w.view_table(table) for table in view.tables if table.audience == "all"]
        charts = [h.div(".stack", style="height: 15em")[self.chart(chart)] for chart in view.charts]
        loop = [tables[:1], self._loop_fix(), charts] if result.period else None
        sentences = [h.p[sentence] for sentence in view.sentences]
        return [w.verdict(view.verdict), w.scrolling("Replay", loop, sentences, tables[bool(loop) :])]

    def _loop_fix(self) -> h.Node:
        workspace, shown = self.workspace, self.experiment("loop_fix", "asked")
        letter = LETTERS[workspace.focus]

        def found(result: LoopFixResult, view: View) -> h.Node:
            is_new = result.found not in (None, result.own) and not shown.is_stale
            use = w.button(f"Load into {letter}", "use_fix") if is_new else None
            notes = [h.p(".small.caveat")[text] for text in (*view.sentences, *view.caveats)]
            return [w.verdict(view.verdict, use), notes, [w.view_table(table) for table in view.tables]]

        return h.div(".card.stack")[
            h.div(".row")[
                w.button(f"Find the mildest way out for {letter}", "ask", "loop_fix", class_="primary"),
                h.b["Out of date: the preset or a text has changed."]
                if shown.is_stale and shown.is_behind
                else h.span(".muted.small")["It tries DRY and each penalty, and checks them on real continuations."],
            ],
            h.details[
                h.summary["A good reply that it must not damage"],
                h.div(".stack")[
                    w.text_area("A good reply", workspace.spared, "paste", "spared"),
                    w.text_box("Its prompt, if that is another", workspace.spared_prompt, "paste", "spared_prompt"),
                ],
            ],
            self.outcome(shown, found, notes=False) if shown.job else None,
        ]

    def on_paste(self, field: str, text: str) -> None:
        self.session.change(**{field: text})
        self.hurry()

    def on_use_fix(self) -> None:
        shown = next((shown for shown in self.on_screen if shown.kind == "loop_fix"), None)
        if shown and shown.result and shown.result.preset and not shown.is_stale:
            self.edit(self.workspace.focus, shown.result.preset)
            self.session.notice = Notice(f"Preset {LETTERS[self.workspace.focus]} now has that setting.")
