"""Compiles the per-tuple modules: every .py file that has a .pxd of C types beside it."""

import multiprocessing
import os
import shutil
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

PACKAGES = ["topology", "actors"]
DECLARATIONS = sorted(path for package in PACKAGES for path in Path(package).rglob("*.pxd"))
# raw.pxd is inlined into the others; raw.py stands in for it when they are interpreted.
HOT = [path.with_suffix(".py") for path in DECLARATIONS if path.stem != "raw"]
# Cython finds a cimported module by its dotted name, so it needs the installed layout.
STAGE = Path("build", "cython")
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,
    "auto_pickle": False,
    "binding": False,
    "cdivision": True,
}


def stage() -> None:
    changed = False
    markers = [path for package in PACKAGES for path in Path(package).rglob("__init__.py")]
    for source in HOT + DECLARATIONS + markers:
        copy = STAGE / "rainband" / source
        if not copy.exists() or copy.read_bytes() != source.read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
            changed |= source.suffix == ".pxd"
    # Cython misses some changes to what a module cimports, and would keep C of the old layout.
    for translated in list(STAGE.rglob("*.c")) if changed else ():
        translated.unlink()
    (STAGE / "rainband" / "__init__.py").touch()


class CompileAllOrNone(build_ext):
    """Compiled modules call each other in C, so a partial build would not import."""

    def build_extensions(self) -> None:
        stage()
        probe = STAGE / "probe.c"  # fails at once where there is no compiler, or no headers
        probe.write_text("#include <Python.h>\n")
        self.compiler.compile([str(probe)], output_dir=self.build_temp)
        staged = [
            Extension(one.name, [str(STAGE / "rainband" / one.sources[0])])
            for one in self.extensions
        ]
        # A process that is not forked would run this file again.
        forks = multiprocessing.get_start_method() == "fork"
        translated = cythonize(
            staged,
            include_path=[str(STAGE)],
            compiler_directives=DIRECTIVES,
            nthreads=min(os.cpu_count() or 1, 8) if forks else 0,
            quiet=True,
        )
        sources = {one.name: one.sources for one in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
        super().build_extensions()

    def run(self) -> None:
        self.parallel = True
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            self.warn(f"Rainband will run interpreted, several times slower: {error}")
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = self.distribution.ext_modules = []


setup(
    cmdclass={"build_ext": CompileAllOrNone},
    ext_modules=[
        Extension(
            ".".join(["rainband", *path.with_suffix("").parts]),
            [str(path)],
            extra_compile_args=["-g0", "-fno-plt"],
        )
        for path in HOT
    ],
)
