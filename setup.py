"""Compiles the per-tuple modules: every .py file that has a .pxd of C types beside it."""

import hashlib
import multiprocessing
import os
import shutil
import sys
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
# The last build of each module is kept here, under a hash of its C and of the compiler's command.
CACHE = Path("build", "compiled")
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,
    "auto_pickle": False,
    "binding": False,
    "cdivision": True,
}


def stage() -> None:
    """Makes the stage match the sources. Cython then translates only the files that were copied."""
    markers = [path for package in PACKAGES for path in Path(package).rglob("__init__.py")]
    wanted = {STAGE / "rainband" / path: path.read_bytes() for path in HOT + DECLARATIONS + markers}
    wanted[STAGE / "rainband" / "__init__.py"] = b""
    wanted[STAGE / "directives"] = repr(DIRECTIVES).encode()
    found = {p: p.read_bytes() for p in STAGE.rglob("*") if p.is_file() and p.suffix != ".c"}
    changed = [path for path in wanted.keys() | found.keys() if wanted.get(path) != found.get(path)]
    for path in changed:
        # Cython misses some changes to what a module cimports, and would keep C of the old layout.
        stale = [path.with_suffix(".c")] if path.suffix == ".py" else list(STAGE.rglob("*.c"))
        for old in (*stale, path):
            old.unlink(missing_ok=True)
        if path in wanted:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(wanted[path])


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
        # The largest go first, so that no core waits long for the last.
        self.extensions.sort(key=lambda one: -os.path.getsize(one.sources[0]))
        super().build_extensions()

    def build_extension(self, extension: Extension) -> None:
        """Compiles a module, unless the cache has it from the same C and the same command."""
        compiler = [getattr(self.compiler, name, None) for name in ("compiler_so", "linker_so")]
        command = [sys.version, compiler, self.compiler.include_dirs, extension.extra_compile_args]
        digest = hashlib.sha256(repr(command).encode() + Path(extension.sources[0]).read_bytes())
        cached = CACHE / extension.name / digest.hexdigest()
        built = Path(self.get_ext_fullpath(extension.name))
        built.unlink(missing_ok=True)
        if cached.exists():
            built.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(cached, built)
            return
        super().build_extension(extension)
        shutil.rmtree(cached.parent, ignore_errors=True)
        cached.parent.mkdir(parents=True)
        os.replace(shutil.copy(built, cached.with_name("partial")), cached)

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
