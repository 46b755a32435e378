"""Which of a server's models a stored task runs on. Never another, since that would give other answers."""

from pathlib import Path

from byheart.errors import RequestError
from byheart.models.ollama_names import is_same_model
from byheart.runtime.pool import ServedModel
from byheart.runtime.registry import ModelRegistry
from byheart.tasks.stored.record import Revision, lasting_name


def name_in_tasks(model: ServedModel) -> str:
    """As the server was told of it, with its quant, and not as a client calls it."""
    return lasting_name(model.spellings[0]) if model.spellings else model.info.name


def find_model(models: ModelRegistry, revision: Revision) -> ServedModel | None:
    return next((each for each in models.served if is_same_model(name_in_tasks(each), revision.model)), None)


def model_for(models: ModelRegistry, revision: Revision) -> ServedModel:
    if (model := find_model(models, revision)) is None:
        message = (
            f"the task needs the model {name_for_clients(models, revision)}, which this server does not have"
        )
        raise RequestError(message, code="model_not_found")
    if revision.settings.get("lora") and not (models.settings.lora and model is models.served[0]):
        raise RequestError("the task needs a LoRA adapter, and this server was started without --lora")
    return model


def name_for_clients(models: ModelRegistry, revision: Revision) -> str:
    """It shows no folder of the server."""
    if model := find_model(models, revision):
        return model.name
    return Path(revision.model).name if Path(revision.model).is_absolute() else revision.model
