"""A model that costs nothing, behind the real job."""

import json
import zlib
from types import SimpleNamespace

from byheart.chat.reply import Reply
from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.jobs.executor import _answer
from byheart.jobs.job import Job, run_job
from byheart.jobs.output import Output
from byheart.tables.read import read_table
from byheart.tasks.build import build_task
from byheart.tasks.template import Template


def reply(text, finish_reason="stop", **more):
    counts = {
        "prompt_tokens": 10,
        "ram_tokens": 4,
        "disk_tokens": 0,
        "memo_tokens": 0,
        "completion_tokens": 2,
    }
    return Reply(text=text, finish_reason=finish_reason, **counts | more)


class FakeModel:
    """An executor and its worker in one. An answer is a checksum of the prompt."""

    runtime = SimpleNamespace(template=SimpleNamespace(available=True), context=4096)

    def __init__(self, identity="fake", stop_after=None):
        self.identity = identity
        self.asked = []
        self.stop_after = stop_after

    def load(self, model, settings):
        self.settings = settings
        return self

    def run(self, task, items):
        return (_answer(task, self, item) for item in items)

    def chat(self, messages, options, forms):
        if len(self.asked) == self.stop_after:
            raise KeyboardInterrupt
        self.asked.append(prompt := messages[-1]["content"])
        if "poison" in prompt:
            raise RequestError("it cannot be answered")
        checksum = zlib.crc32(prompt.encode())
        return reply(json.dumps({"sum": checksum}) if forms else str(checksum))

    def close(self):
        pass


def run(
    folder, model, source="in.csv", output="out.jsonl", prompt="{text}", overwrite=False, limit=None, **form
):
    settings = Settings(home=folder / "home")
    template = Template.parse(prompt)
    table = read_table(str(folder / source), wanted=template.columns)
    task = build_task(template.bind(table.columns, table.name), settings, **form)
    target = Output.choose(str(folder / output), None, str(folder / source), overwrite=overwrite)
    return run_job(Job("fake", settings, table, task, target, limit, load=model.load))
