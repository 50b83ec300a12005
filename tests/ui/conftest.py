import pytest

from samplers.sources.prompt import Prompt
from samplers.ui import source_pool, tabs
from tests.support.pages import Visitor

SHORT = Prompt(raw="The sea", max_tokens=8)


@pytest.fixture(autouse=True)
def no_sessions():
    yield
    for session in tabs.sessions():
        session.release()
    tabs._sessions.clear()


@pytest.fixture(scope="package", autouse=True)
def closed_sources():
    yield
    source_pool.close_all_but([])


@pytest.fixture
def on_model(gguf):
    return Visitor().change(prompt=SHORT, seeds=4, rerolls=2, budget=12).open(gguf, context=512)
