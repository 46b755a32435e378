"""Two tiers of tests. The first is quick, and needs only the `test` extra. The second is all the rest.

A test that lacks a library or a program is skipped, and says what to install. So is one marked `slow`.
With `--all` or `--remaining` the slow ones run too, and a skip is a failure.
"""

import importlib.util
import shutil
import sys

import pytest

_FROM_PIP = {"av", "langchain_core", "langchain_ollama", "langchain_openai", "llama_cpp", "pi_heif"}
_FROM_PIP |= {"playwright", "rapidocr", "ray", "redis", "sentencepiece", "torch", "transformers"}
_FROM_DEBIAN = {
    "aarch64-linux-gnu-g++": "g++-aarch64-linux-gnu",
    "chromium": "chromium",
    "cmake": "cmake",
    "openssl": "openssl",
    "qemu-aarch64": "qemu-user",
    "qemu-x86_64": "qemu-user",
    "redis-server": "redis-server",
}
_OTHER_NAMES = {"chromium": "chromium-browser", "redis-server": "valkey-server"}
_PASSED = "byheart/passed"  # in pytest's cache
_MOST_WORKERS = 4  # each loads models of its own

_passed = set()


def require(*names):
    """Skips the test unless these libraries and programs are installed. Returns the last program's path."""
    path = None
    for name in names:
        if name in _FROM_PIP:
            if importlib.util.find_spec(name) is None:
                pytest.skip(_lacking(name))
        elif not (path := shutil.which(name) or shutil.which(_OTHER_NAMES.get(name, name))):
            pytest.skip(f"needs {name}: apt install {_FROM_DEBIAN[name]}")
    return path


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="Run both tiers; a skip is a failure.")
    parser.addoption("--remaining", action="store_true", help="Like --all, less what passed in the last run.")


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config):
    """A run of a few named tests is quicker, and easier to debug, in one process."""
    from byheart.config.host import default_threads

    return 0 if config.option.file_or_dir else min(default_threads(), _MOST_WORKERS)


def pytest_collection_modifyitems(config, items):
    if config.option.remaining:
        passed = set(config.cache.get(_PASSED, []))
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in passed])
        items[:] = [item for item in items if item.nodeid not in passed]
    # The slow files come first, so that no worker is left alone with one at the end.
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow_files or not _is_strict(config))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        require(*marker.args)
    if item.get_closest_marker("slow") and not (_is_strict(item.config) or item.config.option.file_or_dir):
        pytest.skip("needs time: pytest --all runs the slow tests")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.failed and (call := getattr(report, "call", None)) and call.excinfo:
        _skip_if_lacking(report, call.excinfo.value.__cause__ or call.excinfo.value, collector.path)
        _forget_module(collector)
    return _without_skips(report, collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.excinfo:
        _skip_if_lacking(report, call.excinfo.value, item.path)
    return _without_skips(report, item.config)


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        _passed.add(report.nodeid)
    elif report.failed:
        _passed.discard(report.nodeid)


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "cache") and not hasattr(config, "workerinput") and not config.option.remaining:
        config.cache.set(_PASSED, sorted(_passed))


def _skip_if_lacking(report, error, path):
    """So a test imports what it needs as any module does."""
    if isinstance(error, ModuleNotFoundError) and error.name in _FROM_PIP:
        report.outcome, report.longrepr = "skipped", (str(path), 1, f"Skipped: {_lacking(error.name)}")


def _forget_module(collector):
    """pytest keeps a module whose import failed, so a test that imports from it would miss the cause."""
    sys.modules.pop(collector.nodeid.removesuffix(".py").replace("/", "."), None)


def _without_skips(report, config):
    if report.skipped and _is_strict(config):
        report.outcome, report.longrepr = "failed", str(report.longrepr[2])
    return report


def _lacking(library):
    return f'needs {library}: pip install -e ".[test-all]"'


def _is_strict(config):
    return config.option.all or config.option.remaining
