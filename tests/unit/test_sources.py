"""What a task imports, after the driver's files have changed. Two plain processes stand in."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DRIVER = """
import pickle, sys
from rainband.actors.cluster.base import importing, sources
{}
sys.stdout.buffer.write(pickle.dumps(importing.DriverCode.capture()))
"""
TASK = """
import importlib, os, pickle, sys
sys.path.insert(0, os.getcwd())  # as Ray does
{}
pickle.load(sys.stdin.buffer).adopt()
{}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def write(text, *paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def python(*arguments, input=b""):
    done = subprocess.run([sys.executable, *arguments], input=input, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done


def driver(code="", *arguments):
    write(DRIVER.format(code), "app/main.py")
    return python("app/main.py", *arguments)


def task(started, code, before=""):
    done = python("-P", "-c", TASK.format(before, code), input=started.stdout)
    return done.stdout.decode().split(), done.stderr.decode()


@pytest.mark.parametrize("change", ["edited", "deleted"])
def test_a_task_imports_every_module_as_it_was(change):
    names = ["early", "late", "pack.late", "pack.plain.late", "plain.late", "plugins.one"]
    files = [f"app/{name.replace('.', '/')}.py" for name in names] + ["lib/far.py", "lib/on.py"]
    write("V = 'first'", *files, "app/pack/__init__.py")
    write("V = 'first'\nimport on", "lib/far.py")
    write("V = 'other'", "early.py", "late.py", "far.py")
    started = driver(
        "sys.path.append('lib')\nimport early\n"
        "def open():\n    import far, pack.plain.late\n    from plain import late\n"
        "    importlib.import_module(f'plugins.{name}')"
    )
    if change == "deleted":
        shutil.rmtree("app"), shutil.rmtree("lib")
    else:
        write("V = 'later'", *files)
    names += ["far", "on"]
    seen, log = task(started, f"print(*[importlib.import_module(n).V for n in {names}])")
    assert seen == ["first"] * len(names) and not log and not started.stderr


def test_unrelated_folders_are_not_copied():
    write("", "app/venv/big.py", "lib/unused.py", "app/beside.py")
    started = driver("sys.path.append('lib')\nprint(*sources.gather(), file=sys.stderr)")
    assert started.stderr.split() == [b"beside", b"main"]


def test_no_folder_hides_a_library_that_the_driver_would_import():
    write("raise SystemExit('hidden')", "colorsys.py", "app/more/wave.py")
    started = driver("sys.path.append('app/more')\ndef open():\n    import wave")
    task(started, "import colorsys, wave")


def test_the_installed_parts_of_a_namespace_package_are_still_found():
    write("V = 'mine'", "app/google/mine.py")
    started = driver("import google.mine")
    assert task(started, "import google.protobuf, google.mine; print(google.mine.V)")[0] == ["mine"]


def test_bytecode_of_other_code_with_the_same_time_and_size_is_not_used():
    write("V = 'first'", "app/job.py")
    driver("import job")
    before = os.stat("app/job.py")
    write("V = 'later'", "app/job.py")
    os.utime("app/job.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert list(Path("app/__pycache__").glob("job.*"))
    assert task(driver(), "import job; print(job.V)")[0] == ["later"]


def test_a_process_that_ray_has_used_before_forgets_the_older_code():
    write("from part import V", "job.py", "app/job.py")
    write("V = 'older'", "part.py")
    write("V = 'newer'", "app/part.py")
    seen, _ = task(driver(), "import job; print(job.V)", before="import job; print(job.V)")
    assert seen == ["older", "newer"]


def test_a_module_sees_the_arguments_that_the_driver_saw():
    write("import sys\nV = sys.argv[1]", "app/job.py")
    assert task(driver("import job", "fast"), "import job; print(job.V)")[0] == ["fast"]


@pytest.mark.parametrize(
    ("setting", "cure"),
    [
        ("sources.MAX_BYTES = 100", "The limits are"),
        ("sources.MAX_FILES = 1", "The limits are"),
        ("import big, os; os.rename('app/big.py', 'moved')", "Make it readable again"),
    ],
)
def test_a_file_that_is_left_out_is_named_at_the_start_and_when_it_changes(setting, cure):
    write("V = 'first'" + "\n" * 100, "app/big.py")
    write("V = 'first'", "app/used.py")
    started = driver(f"import used; {setting}")
    assert re.search(f"cannot copy .*big.py.*{cure}", started.stderr.decode())
    write("V = 'later'", "app/big.py", "app/used.py")
    seen, log = task(started, "import big, used; print(big.V, used.V)")
    assert seen == ["later", "first"] and "big.py has changed since the run started" in log
