"""ik_llama.cpp's server, whose probabilities have only texts."""

import math
from contextlib import closing

from samplers.data import Row, Tokens
from samplers.sources.dumps.listings import ListedRow
from samplers.sources.prefix import Context
from samplers.sources.servers.llama_family import LlamaFamilyServer
from samplers.sources.servers.server import Body
from samplers.sources.servers.text_server import TextServer


class IkServer(LlamaFamilyServer, TextServer):
    engine, kind = "ik_llama.cpp", "ik_llama.cpp server"
    # Never the whole vocabulary: control tokens and parts of characters share texts, so they cannot be told apart.
    deeper_lists = (1600, 25_600)

    def prompt_for(self, context: Context, reply: Tokens) -> str:
        return self.render(self.prompt_and_reply(context, ())[0]) + self.vocabulary.decode(reply)

    def prompt_end(self, context: Context) -> str:
        return self.prompt_for(context, ())[-100:]

    def first_step(self, path: str, body: Body) -> ListedRow | None:
        """Streamed, because an unstreamed answer fails when it lists a part of a character."""
        with closing(self.stream(path, body)) as chunks:
            return next((step for chunk in chunks for step in self.steps(chunk)), None)

    def row_of(self, step: ListedRow) -> Row:
        """Its softmax counts the unlisted tokens twice, which the sum of the listed ones lets us undo."""
        shift = math.log(2 / (1 + sum(math.exp(listed.value) for listed in step.alternatives)))
        alternatives = [listed._replace(value=listed.value + shift) for listed in step.alternatives]
        return super().row_of(ListedRow(step.chosen and step.chosen._replace(value=-math.inf), alternatives))

    def lists_raw_odds(self, settings: Body) -> bool:
        return not (settings.get("logit_bias") or settings.get("ignore_eos"))
