"""A folder of models as Ollama writes it."""

import hashlib
import json


def add_model(folder, name, weights=b"GGUF", *, family="llama", layers=()):
    """`name` is host/namespace/model/tag, or model/tag in Ollama's library. Returns the weights' blob."""

    def blob(media_type, content):
        digest = hashlib.sha256(content).hexdigest()
        (folder / "blobs").mkdir(parents=True, exist_ok=True)
        (folder / "blobs" / f"sha256-{digest}").write_bytes(content)
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(content)}

    config = json.dumps({"model_format": "gguf", "model_family": family}).encode()
    contents = {"model": weights, "template": b"{{ .Prompt }}"} | dict.fromkeys(layers, b"more")
    fields = {
        "schemaVersion": 2,
        "config": blob("application/vnd.docker.container.image.v1+json", config),
        "layers": [blob(f"application/vnd.ollama.image.{kind}", each) for kind, each in contents.items()],
    }
    manifest = folder / "manifests" / (name if name.count("/") == 3 else f"registry.ollama.ai/library/{name}")
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(json.dumps(fields))
    return folder / "blobs" / fields["layers"][0]["digest"].replace(":", "-")


def state_of(folder):
    return {path: path.lstat().st_ctime_ns for path in (folder, *folder.rglob("*"))}
