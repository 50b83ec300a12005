"""Keys are never stored, and what is made for sharing holds only sampler settings and a name."""

import json

import pytest

from samplers import LabError, Preset, load_preset
from samplers.formats import EXPORTS, export, name_of_file, read_preset
from samplers.formats.link import link_query, preset_from_link
from samplers.formats.redaction import PLACEHOLDER
from samplers.parameters import PARAMETERS

SWAP = "models:\n  a:\n    cmd: llama-server --temp 1\n"


@pytest.mark.parametrize(
    "template",
    [
        "llama-server --api-key @@ --temp 1",
        "llama-server --temp 1 --api-key=@@ > log",
        "llama-server --hf-token '@@' -hft \"@@\" --temp 1",
        "llama-server --api-key \\\n  @@ --temp 1",
        "LLAMA_API_KEY=@@ HF_TOKEN='@@' llama-server --temp 1",
        'export MINE=@@\nllama-server --api-key "$MINE" --temp 1',
        'set "HF_TOKEN=@@"\r\nllama-server.exe --temp 1',
        '$env:LLAMA_API_KEY = "@@"\nllama-server.exe --temp 1',
        'docker run -e "HF_TOKEN=@@" -e "A=b" llama --temp 1',
        "llama-server --temp 1 -mu 'https://me:@@@example.com/a.gguf?token=@@&b=1'",
        "llama-server --temp 1\n# llama-server --api-key @@",
        'llama-server --temp 1\ncurl -H "Authorization: Bearer @@" -d \'{"api_key": "@@"}\'',
        '{"temperature": 1, "api_key": "@@", "a": [{"headers": {"Authorization": "Bearer @@"}}]}',
        '{"temp": 1, "rep_pen": 1, "api_key_tabby": "@@", "proxy_password": "@@", "accessToken": "@@"}',
        '{"temperature": 1, "apiKeys": ["@@"], "args": ["--api-key", "@@"], "cmd": "x --api-key \\"@@\\""}',
        '{"temperature": 1, "headers": [{"name": "X-Api-Key", "value": "@@"}]}',
        "[a]\ntemp = 1\napi-key = @@ ; mine\nhf-token=@@\n",
        "FROM x\nPARAMETER api_key @@\n# password: @@\n",
        "temperature: 1\napi_key: @@  # mine\nserver: {token: @@, port: 1}\npassword: |\n  @@\ntop_k: 2\n",
        f'apiKeys:\n- @@\n# Old\n- "@@"\n{SWAP}    env:\n      - "HF_TOKEN=@@"\n      - LLAMA_API_KEY=@@\n',
        f"apiKeys: [@@]\n{SWAP}    args:\n      - --api-key\n      - @@\n",
        f"macros:\n  mine: @@\n{SWAP[:-1]} --api-key ${{mine}}\n",
    ],
)
@pytest.mark.parametrize("secret", ["hunter2", "hunter2,hunter2+a=="])
def test_a_placeholder_takes_a_secrets_place(template, secret):
    imported = read_preset(template.replace("@@", secret))
    assert imported.preset.origin.text == template.replace("@@", PLACEHOLDER)
    assert "hunter2" not in repr((imported.reading, imported.findings()))
    for name in EXPORTS:
        result = export(imported.preset.updated(top_k=3), name)
        assert (PLACEHOLDER in result.text) == (name == imported.reading.format.name)
        assert (PLACEHOLDER in result.text) == any(PLACEHOLDER in change for change in result.changed)


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens": 9, "eos_token_id": 2, "pad_token": "<pad>", "do_sample": true, "api_key": ""}',
        '{"temp": 1, "rep_pen": 1, "banned_tokens": "a", "add_bos_token": true, "ban_eos_token": false}',
        '{"temperature": 1, "logit_bias": {"password": -5, "token": 2}}',
        "llama-server --api-key $KEY --hf-token $(cat ~/t) --api-key-file ~/keys --temp 1",
        "llama-server --override-kv tokenizer.ggml.add_bos_token=bool:false --temp 1",
        'FROM x\nSYSTEM """\nSecret: she is a spy.\nGuess the password: it is hard.\n"""\n',
    ],
)
def test_other_things_are_not_taken_for_secrets(text):
    assert read_preset(text).preset.origin.text == text


@pytest.mark.parametrize("text", ["llama-server --temp --api-key=hunter2", "[a\napi_key = hunter2\n[]\n"])
def test_errors_hold_no_secret(text):
    with pytest.raises(LabError) as error:
        read_preset(text)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        '{"prompt": "private", "model": "/private/a.gguf", "api_key": "private", "temperature": 0.5}',
        '{"messages": ["private"], "temperature": 0.5, "sampler_lab": {"name": "/private/a", "b": "private"}}',
        "[private/a.gguf]\ntemp = 0.5\n",
        "models:\n  C:\\private\\a:\n    cmd: llama-server -m private --temp 0.5\n",
    ],
)
def test_our_file_and_links_hold_settings_and_a_name(text):
    preset = read_preset(text).preset
    ours = export(preset).text
    assert "private" not in ours + preset.name and json.loads(ours).keys() <= {*PARAMETERS, "samplers", "sampler_lab"}
    assert preset_from_link(link_query(preset).removeprefix("preset=")).to_dict() == preset.to_dict()


@pytest.mark.parametrize(
    "name, shared",
    [
        ("/home/me/My Models/a.gguf", "a.gguf"),
        ("Tuned on C:\\Users\\me\\a", "Tuned on a"),
        ("models/a.gguf", "a.gguf"),
        *((name, name) for name in ("top-k/min-p", "0.7 / 0.95", "Writing (Mistral/Nemo)")),
    ],
)
def test_a_shared_name_holds_no_folder(name, shared):
    assert json.loads(export(Preset(name=name)).text)["sampler_lab"]["name"] == shared
    assert preset_from_link(link_query(Preset(name=name)).removeprefix("preset=")).name == shared


def test_a_preset_is_named_after_its_file(tmp_path):
    (tmp_path / "ap0.2.json").write_text('{"top_k": 3}')
    assert load_preset(tmp_path / "ap0.2.json").name == "ap0.2"
    files = ("C:\\me\\a.preset.json", "me/ap0.2", "Modelfile", "v1.5.Modelfile", ".env")
    assert [name_of_file(file) for file in files] == ["a", "ap0.2", "Modelfile", "v1.5", ".env"]
