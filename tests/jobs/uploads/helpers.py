import json
import time

import openai

from tests.server.conftest import PATIENCE

CHAT = "/v1/chat/completions"


def chat(text, **more):
    messages = [{"role": "user", "content": text}]
    return {"model": "gpt-4o-mini", "messages": messages, "max_tokens": 3, "temperature": 0, **more}


def request_file(bodies, url=CHAT):
    lines = [
        {"custom_id": f"row-{index}", "method": "POST", "url": url, "body": body}
        for index, body in enumerate(bodies)
    ]
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def client_of(http, key="none"):
    """It checks each response against the types that OpenAI generates from its specification."""
    url = str(http.base_url.join("/v1"))
    return openai.OpenAI(
        base_url=url, api_key=key, max_retries=0, timeout=PATIENCE, _strict_response_validation=True
    )


def upload(client, content, **more):
    return client.files.create(file=("requests.jsonl", content), purpose="batch", **more)


def start(client, content, url=CHAT, **more):
    file = upload(client, content)
    return client.batches.create(input_file_id=file.id, endpoint=url, completion_window="24h", **more)


def eventually(look):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


def ended(client, id):
    eventually(lambda: client.batches.retrieve(id).status in ("completed", "cancelled", "failed"))
    return client.batches.retrieve(id)


def results(client, file_id):
    return [json.loads(line) for line in client.files.content(file_id).text.splitlines()]
