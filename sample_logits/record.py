"""Records the bundled samples from the starter model: `python sample_logits/record.py`."""

import numpy as np

from samplers import Preset
from samplers.runners import generate
from samplers.sources import SAMPLES, open_live, sample_path
from samplers.sources.dumps.arrays import write_dump
from samplers.sources.prompt import Message, Prompt
from samplers.sources.spec import SourceSpec
from samplers.sources.starter import STARTER, get_starter

CHAT = [
    "Let's play a story. You are Odile, who keeps the only inn on a mountain pass. I am a traveller.",
    'Odile looks up from the fire and smiles. "Come in, traveller, and shut the door on that wind."',
    "I shake the snow from my coat and ask whether she has a room.",
    'Odile wipes her hands and smiles. "I have one, above the kitchen. It is small, but it is warm."',
    "I take it, and ask why the other rooms are full in midwinter.",
    'Odile glances at the stairs and smiles. "A party of surveyors came up on Tuesday. They have not gone out since."',
    "I sit by the fire and ask what they are surveying.",
    'Odile pours the cider and smiles. "They say it is the old road. But they brought no chains and no maps."',
    "I lower my voice and ask what they did bring.",
    'Odile sets down the jug. "Six long boxes, traveller. And they carry them as if something inside were asleep."',
    "Something heavy falls upstairs. I ask Odile what we should do.",
]
TURNS = tuple(Message("assistant" if index % 2 else "user", text) for index, text in enumerate(CHAT))
STORY = Prompt(max_tokens=112, reply_start="On the night of the storm,")
PROMPTS = {
    "story": STORY.asking("Write the opening of a short story about a lighthouse keeper."),
    "fact": Prompt(raw="The capital of France is", max_tokens=10),
    "prose": Prompt(raw="By the time the ferry reached the island, the rain had stopped and the", max_tokens=28),
    "code": Prompt(raw='def median(values):\n    """Return the median of a list of numbers."""\n', max_tokens=36),
    "chat": Prompt(TURNS, max_tokens=56),
    "empty": Prompt(raw="", max_tokens=14),
}
PRESET = Preset.from_dict({"temperature": 0.8, "min_p": 0.1, "ignore_eos": True})


def main() -> None:
    with open_live(SourceSpec(str(get_starter()), width=1)) as model:
        for name, prompt in PROMPTS.items():
            (reroll,) = generate(model, prompt, [PRESET], [1]).complete()
            context, tokens = reroll.request.context, reroll.tokens
            rows = [model.row(context, tokens[:index]) for index in range(len(tokens))]
            about = {"title": SAMPLES[name], "model": STARTER.split("/")[1]}
            write_dump(sample_path(name), rows, context.tokens, tokens, model.vocabulary, about, np.float16)
            print(f"{name}: {reroll.text!r}")


if __name__ == "__main__":
    main()
