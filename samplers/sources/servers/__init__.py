"""Running servers as sources. The server does any distributing over GPUs and machines."""

from samplers.errors import LabError
from samplers.paths import public_model_name
from samplers.sources.servers.chat_apis import OllamaServer, OpenAiServer
from samplers.sources.servers.connection import Connection
from samplers.sources.servers.ik import IkServer
from samplers.sources.servers.llama_cpp import LlamaServer
from samplers.sources.servers.server import Server
from samplers.sources.spec import SourceSpec


def _chosen(names: list[str], wanted: str) -> str:
    if not names:
        raise LabError("This server has no model to offer.")
    if wanted in names:
        return wanted
    matches = [name for name in names if wanted in ("", name.removesuffix(":latest"), public_model_name(name))]
    if len(matches) != 1:
        raise LabError(f"Name one of this server's models (--model on the command line): {', '.join(names[:20])}.")
    return matches[0]


def connect(spec: SourceSpec, api_key: str = "") -> Server:
    connection = Connection(spec.location, api_key)
    with connection.reading():
        props = connection.ask_if_there("/props")
        if "default_generation_settings" in props:
            is_mainline = "params" in props["default_generation_settings"] and "system_prompt" not in props
            return (LlamaServer if is_mainline else IkServer)(connection, spec, props)
        listing = connection.ask_if_there("/v1/models")
        if "data" not in listing:
            raise connection.failure("is neither a llama-server nor OpenAI-compatible: it has no /props or /v1/models")
        model_id = _chosen([str(model["id"]) for model in listing["data"] or ()], spec.model)
        kind = OllamaServer if "version" in connection.ask_if_there("/api/version") else OpenAiServer
        return kind(connection, spec, model_id)
