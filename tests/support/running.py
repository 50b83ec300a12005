"""Running an experiment as the registry does."""

from samplers.experiments.spec import Monitor
from samplers.notebook.entry import Part, new_entry
from samplers.registry import EXPERIMENTS


class Stop(BaseException):
    pass


def run(kind, source, **fields):
    return EXPERIMENTS[kind].run(source, EXPERIMENTS[kind].spec(**fields))


def view(kind, result):
    return EXPERIMENTS[kind].view(result)


def as_json(kind, result):
    return EXPERIMENTS[kind].as_json(result)


def entry_of(kind, source, **fields):
    return new_entry("kept", [Part.of(kind, run(kind, source, **fields))], source.identity())


def stopped(kind, source, when, **fields):
    """What a run has when it is stopped, as soon as `when(result so far)` holds."""

    def report(*_):
        if monitor.so_far and when(monitor.so_far("running")):
            raise Stop

    monitor = Monitor(report)
    try:
        EXPERIMENTS[kind].run(source, EXPERIMENTS[kind].spec(**fields), monitor)
    except Stop:
        return monitor.so_far("stopped")
    raise AssertionError("the run ended before it could be stopped")
