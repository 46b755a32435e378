"""`byheart tune`"""

from typing import Annotated

import typer

from byheart.backends.finding import find_model
from byheart.backends.native.packed import PackedModel
from byheart.backends.native.tuning import save_tuning, tuning_path
from byheart.bench.tuner import Tuner
from byheart.cli.options import OptionalModelArgument, no_model, with_settings
from byheart.config.settings import Settings, split_model
from byheart.errors import ModelError
from byheart.runtime.loading import prepare_for_backend


@with_settings("threads", "tile_tokens", "step_tokens", "kv_type", "isa", "pin_threads")
def tune(
    model: OptionalModelArgument = None,
    seconds: Annotated[
        float, typer.Option("--seconds", metavar="X", help="How long the search may take.", min=1, max=3600)
    ] = 50,
    forget: Annotated[bool, typer.Option("--forget", help="Go back to the defaults.")] = False,
    *,
    settings: Settings,
) -> None:
    """Find the fastest threads, tiles and step budget for a model on this machine. Later runs use them.

    Run it while the machine is idle. A setting that you give is kept as it is. No answer changes.
    """
    if model is None and len(settings.model) != 1:
        raise no_model("tune MODEL")
    source = find_model(split_model(settings.model[0])[1] if model is None else model, settings)

    if forget:
        tuning_path(settings, source).unlink(missing_ok=True)
        typer.echo(f"{source.name} runs with the defaults")
        return
    packed = prepare_for_backend(source, settings)
    if not isinstance(packed, PackedModel) or packed.shape.is_encoder:
        raise ModelError(f"{source.name} cannot be tuned: only language models on the native backend can")
    tuner = Tuner(packed, settings)
    for name, default, speeds, best in tuner.search(seconds):
        tried = ", ".join(f"{value or 'automatic'}: {speed:.2f}x" for value, speed in speeds.items())
        choice = f"{best or 'automatic'}{' (the default)' * (best == default)}"
        typer.echo(
            f"--{name.replace('_', '-'):12} {choice:24} {tried or 'not compared: give more --seconds'}"
        )
    typer.echo(f"saved in {save_tuning(tuner.tuning, settings, source)}")
