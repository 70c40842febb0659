"""Does what a page says, block by block, in the working directory."""

import contextlib
import inspect
import shlex
import subprocess
import sys
from pathlib import Path

from rainband.actors import simulate
from rainband.actors.console.commands import loading
from rainband.topology.storm import from_flux


class Reader:
    """A page's blocks share `names`, except those that are saved as files."""

    def __init__(self, page, names, capsys):
        self._page, self._names, self._capsys = page, names, capsys

    def follow(self, block):
        self._capsys.readouterr()
        if block.file:
            Path(block.file).write_text(block.text)
        if block.language == "python":
            self._python(block)
        elif block.language == "yaml":
            self._flux(block)
        elif block.language == "sh" and block.shown:
            for line in block.text.splitlines():
                self._command(line)
        if block.shown:
            assert self._capsys.readouterr().out == block.shown, f"{self._page}:{block.line}"

    def _python(self, block):
        names = {"__name__": "__main__"} if block.file else self._names
        before = dict(names)
        # The blank lines make a traceback give the page's own line.
        exec(compile("\n" * block.line + block.text, self._page, "exec"), names)
        for name, test in list(names.items()):
            if name.startswith("test_") and test is not before.get(name):
                _call(test)

    def _flux(self, block):
        Path("flux.yaml").write_text(block.text)
        properties = next(Path().glob("*.properties"), None)
        self._names["topology"] = from_flux("flux.yaml", properties=properties)

    def _command(self, line):
        match shlex.split(line, comments=True):
            case ["rainband", "run", file]:
                forget_modules()
                run_a_while(loading.load(file))
            case ["cat" | "echo", *_]:
                print(subprocess.check_output(line, shell=True, text=True), end="")
            case _:
                raise AssertionError(f"{line!r} has its output shown, so teach Reader to run it.")


def run_a_while(topology):
    """To its end, or until a reader would press Ctrl-C."""
    with contextlib.suppress(TimeoutError):
        simulate(topology, timeout=5)


def forget_modules():
    """Those of the working directory, as a new process would."""
    for name, module in list(sys.modules.items()):
        if str(inspect.getattr_static(module, "__file__", "")).startswith(f"{Path.cwd()}/"):
            del sys.modules[name]


def _call(test):
    match getattr(test, "pytestmark", []):
        case []:
            test()
        case [parametrize]:
            name, values = parametrize.args
            for value in values:
                test(**{name: value})
        case _:
            raise AssertionError(f"{test.__name__} may have one mark, a parametrize.")
