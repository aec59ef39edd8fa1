"""IPython's kernel, with a sandbox's variables and random state, and the formats that E2B's SDKs show."""

import asyncio
import contextlib
import importlib
import os
import signal
import site
import sys
from collections.abc import Iterator
from typing import Any

# Loading the debugger and the completer would be a third of the start, and nothing here can ask for them.
UNUSED = ("debugpy", "jedi")
sys.modules.update(dict.fromkeys(UNUSED))

import PIL.Image
from ipykernel.ipkernel import IPythonKernel
from ipykernel.kernelapp import IPKernelApp
from IPython.core.formatters import BaseFormatter, JSONFormatter
from IPython.display import display
from traitlets import ObjectName, Unicode
from variables import set_variables

MAX_CELLS = 1_000_000


def as_json(value: Any, **options: Any) -> Any:
    import orjson

    return orjson.loads(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS, **options))


def is_a(value: Any, module: str, name: str) -> bool:
    """Imports nothing: no value can be of a class that is not loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain_cell(value: Any) -> str | None:
    pandas = sys.modules["pandas"]
    if value is pandas.NaT or value is pandas.NA:
        return None
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


class FrameFormatter(BaseFormatter):
    format_type = Unicode("e2b/data")
    print_method = ObjectName("_repr_e2b_data_")
    _return_type = dict

    def __call__(self, value: Any) -> Any:
        if not is_a(value, "pandas", "DataFrame") or value.size > MAX_CELLS:
            return super().__call__(value)
        with contextlib.suppress(TypeError):
            return as_json({str(name): column.tolist() for name, column in value.items()}, default=plain_cell)
        return None


class ChartFormatter(BaseFormatter):
    format_type = Unicode("e2b/chart")
    print_method = ObjectName("_repr_e2b_chart_")
    _return_type = dict

    def __call__(self, value: Any) -> Any:
        if not is_a(value, "matplotlib.figure", "Figure"):
            return super().__call__(value)
        with contextlib.suppress(Exception):  # a figure that it cannot read still has its picture
            from e2b_charts import chart_figure_to_dict

            return as_json(chart_figure_to_dict(value), default=str) or None
        return None


class CollectionFormatter(JSONFormatter):
    def __call__(self, value: Any) -> Any:
        if isinstance(value, list | dict) and len(value) <= MAX_CELLS:
            with contextlib.suppress(TypeError):
                return as_json(value)
        return super().__call__(value)


def show_saved_images() -> None:
    save = PIL.Image.Image.save

    def save_and_show(image: PIL.Image.Image, fp: Any, format: str | None = None, **params: Any) -> None:
        save(image, fp, format, **params)
        if isinstance(fp, str):
            display(image)

    PIL.Image.Image.save = save_and_show


def see_users_packages() -> None:
    """`pip install` in a command puts packages in that account's home, where root would not look."""
    first = next(i for i, path in enumerate(sys.path) if path.endswith("dist-packages"))
    for home in ("/home/sprite", "/home/user"):
        folder = f"{home}/.local/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
        if folder not in sys.path:
            sys.path.insert(first, folder)
            site.addsitedir(folder)


def reseed() -> None:
    """Every sandbox of a template wakes with the same generators."""
    for module in ("random", "numpy.random"):
        if module in sys.modules:
            sys.modules[module].seed()
    if "tempfile" in sys.modules:
        sys.modules["tempfile"]._name_sequence = None


@contextlib.contextmanager
def applied(setting: dict[str, Any]) -> Iterator[None]:
    if setting.get("first"):
        reseed()
        with contextlib.suppress(OSError):
            os.chdir(setting["cwd"])
    if "ssl" in sys.modules:  # each time, so that a fork's keys are its own too
        sys.modules["ssl"].RAND_add(os.urandom(32), 32)
    importlib.invalidate_caches()
    set_variables(setting.get("variables", {}))
    temporary = setting.get("temporary", {})
    before = {name: os.environ.get(name) for name in temporary}
    try:
        set_variables(temporary)
        yield
    finally:
        set_variables(before)


class Kernel(IPythonKernel):
    async def execute_request(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        with applied(parent["metadata"].get("hob", {})):
            await super().execute_request(stream, ident, parent)


def main() -> None:
    del sys.path[0], sys.modules["variables"]  # this folder, whose names are not for a sandbox's code
    app = IPKernelApp.instance(kernel_class=Kernel, quiet=True)
    app.config.InteractiveShell.colors = "nocolor"
    app.config.HistoryManager.enabled = False
    app.config.PlainTextFormatter.max_seq_length = 0
    app.initialize()
    for name in UNUSED:
        del sys.modules[name]
    formats = app.shell.display_formatter
    for kind in (FrameFormatter, ChartFormatter, CollectionFormatter):
        formatter = kind(parent=formats)
        formats.formatters[formatter.format_type] = formatter
    show_saved_images()
    see_users_packages()
    # Any handler makes every signal wake the loop. Otherwise code that awaits would sleep through an interrupt.
    asyncio.get_event_loop().add_signal_handler(signal.SIGURG, lambda: None)
    app.start()


main()
