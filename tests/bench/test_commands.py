import shlex
import subprocess
from contextlib import suppress

import psutil
import pytest

from byheart.bench.commands import fill_placeholders, publishable, running


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("/home/ada/bin/llama-server -m {model} --port {port}", "llama-server -m {model} --port {port}"),
        ("./build/x --lora=/a/b/c.gguf,~/d/e.gguf ../f/g", "x --lora=c.gguf,e.gguf g"),
        ("env PATH=/a/bin:/b/sbin HF_TOKEN=abc x", "env PATH=bin:sbin HF_TOKEN=SECRET x"),
        ("x --api-key abc --password=abc -n 1", "x --api-key SECRET --password=SECRET -n 1"),
        ("x --store redis://ada:abc@store:1/0 -hf owner/repo", "x --store redis://store:1/0 -hf owner/repo"),
        (
            "x --slots {state}/slots --spec suffix:n_max=8,n_min=1",
            "x --slots {state}/slots --spec suffix:n_max=8,n_min=1",
        ),
        ("sh -c 'exec /opt/x/run --port {port}'", "sh -c 'exec run --port {port}'"),
    ],
)
def test_a_published_command_has_no_folder_and_no_secret(command, shown):
    assert publishable(shlex.split(command)) == shown


def test_a_folder_with_spaces_is_left_out_too(tmp_path):
    (tmp_path / "Ada King").mkdir()
    (file := tmp_path / "Ada King" / "model.gguf").touch()
    assert publishable(["x", str(file)]) == "x model.gguf"


def test_only_known_names_are_filled_in_and_values_stay_one_word():
    words = fill_placeholders(
        ["{model}", '{"a": {b}}', "--port={port}"], {"model": "my {port}.gguf", "port": 1}
    )
    assert words == ["my {port}.gguf", '{"a": {b}}', "--port=1"]


def test_what_a_program_started_ends_with_it():
    script = "sh -c 'trap \"\" TERM; echo $$; exec sleep 100' & wait"
    with running(["sh", "-c", script], stdout=subprocess.PIPE) as process:
        child = psutil.Process(int(process.stdout.readline()))
    with suppress(psutil.TimeoutExpired):  # a container may have nothing that reaps orphans
        child.wait(1)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
