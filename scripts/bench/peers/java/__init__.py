"""What the peers on the JVM share."""

import sys
from pathlib import Path

from peers import install

HERE = Path(__file__).resolve().parent
OPTIONS = [
    "-XX:-UsePerfData",  # which would leave a folder behind
    "-Djava.net.preferIPv4Stack=true",
    "-Dlog4j2.level=error",
]


def program(name, sources, jars, options):
    """Compiles the Java in the folder `sources`. Returns a command that lacks only the class."""
    files = sorted([*HERE.glob("*.java"), *sources.glob("*.java")])
    path = install.classes(f"{name}/classes", files, jars)
    java = ["java", *OPTIONS, "-Djava.io.tmpdir=.", *options, "-cp", path]
    return [sys.executable, str(HERE.parent / "scratch.py"), *java]
