import pytest
import typer
from typer.testing import CliRunner

from byheart.cli import _COMMANDS, _application
from byheart.cli.options import SERVER, with_settings
from byheart.config.settings import Settings
from byheart.errors import SettingsError


def settings_from(*arguments):
    app, seen = typer.Typer(), []

    @app.command()
    @with_settings(*SERVER)
    def command(*, settings):
        seen.append(settings)

    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return seen[0]


def test_an_absent_flag_leaves_the_files_value(tmp_path):
    config = tmp_path / "byheart.toml"
    config.write_text("no_auth = true\nport = 1\nalias = ['a']\nallowed_hosts = ['a']")
    settings = settings_from("--config", str(config), "--port", "2", "-a", "b,c", "-a", "d")
    assert (settings.no_auth, settings.allowed_hosts) == (True, ["a"])
    assert (settings.port, settings.alias) == (2, ["b", "c", "d"])


def test_an_empty_key_is_an_error_and_not_an_open_server():
    with pytest.raises(SettingsError, match=r"^--api-key cannot be that"):
        settings_from("--api-key", "")


@pytest.mark.parametrize("name", _COMMANDS)
def test_every_command_takes_a_config_file(name):
    command = typer.main.get_command(_application([name])).commands[name]
    for each in command.commands.values() if hasattr(command, "commands") else [command]:
        assert any("--config" in parameter.opts for parameter in each.params)


def test_the_manual_has_a_row_for_every_setting_with_its_flags(pytestconfig):
    lines = (pytestconfig.rootpath / "docs/reference/settings.md").read_text().splitlines()
    for name in Settings.model_fields:
        (row,) = (line for line in lines if line.startswith(f"| `{name}` |"))
        flags = [flag for word in Settings.flags(name) for flag in word.split("/") if flag.startswith("-")]
        assert [flag for flag in flags if f"`{flag}`" not in row] == []
