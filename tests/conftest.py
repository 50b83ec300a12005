import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from samplers import LabError, Preset
from samplers.runners import generate
from samplers.sources import open_source
from samplers.sources.prompt import STORY_PROMPT
from samplers.sources.spec import SourceSpec
from samplers.sources.starter import get_starter
from tests.support.outside import TOOLS, llama_server, missing
from tests.support.tiny_models import quantised

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("PROPERTY_EXAMPLES", 120)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPLER_LAB_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def gguf():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMPLER_LAB_HOME", str(TOOLS))
        try:
            return get_starter()
        except LabError as error:
            missing(f"the starter model: {error}")


@pytest.fixture(scope="session")
def q4_gguf(gguf):
    path = gguf.with_name("starter-Q4_K_M.gguf")
    return path if path.exists() else quantised(gguf, path, "Q4_K_M")


@pytest.fixture(scope="session")
def model(gguf):
    with open_source(SourceSpec(str(gguf), context=1024)) as source:
        yield source


@pytest.fixture(scope="session")
def story():
    return open_source("story")


@pytest.fixture(scope="session")
def real_rows(model):
    """The prompt's ids, and 64 float32 rows along a real reply."""
    (reroll,) = generate(model, STORY_PROMPT, [Preset(values={"ignore_eos": True})], [3]).complete()
    context = reroll.request.context
    return context.tokens, np.array([model.row(context, reroll.tokens[:index]).logits for index in range(64)])


@pytest.fixture(scope="session")
def server(gguf):
    with llama_server("-m", gguf, "-np", 2, "-c", 2048) as url:
        yield url
