"""Gives each peer a folder of its own, filled on first use and again when its recipe changes."""

import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>rainband</groupId><artifactId>peer</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>"""
DEPENDENCY = """
    <dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"""


class Unavailable(Exception):
    """The peer cannot be had on this machine. The message says why, in one line."""


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")


def call(*command):
    need(command[0])
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        print(done.stdout, file=sys.stderr)
        first = re.sub(r"\x1b\[\d*m", "", done.stdout).strip().partition("\n")[0]
        raise Unavailable(f"{command[0]} failed: {first[:200]}")


def folder(name, recipe, fill):
    """The stamp is written last, so that an install that was cut short is done again."""
    home = Path(sys.prefix, "peers", name)
    stamp, wanted = home / "installed", hashlib.sha256(repr(recipe).encode()).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        stamp.unlink(missing_ok=True)
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        fill(home)
        stamp.write_text(wanted)
    return home


def python(name, requirements):
    """Returns the interpreter of an environment that has these, made from the one running now."""

    def fill(home):
        call("uv", "venv", "-q", "-p", sys.executable, home)
        call("uv", "pip", "install", "-q", "--compile-bytecode", "-p", home, *requirements)

    return str(folder(name, (sys.version, requirements), fill) / "bin" / "python")


def unpacked(name, requirement):
    """Returns a folder with one Python package's files, and none of its dependencies."""
    command = ["uv", "pip", "install", "-q", "--no-deps", "-p", sys.executable, requirement]
    return folder(name, requirement, lambda home: call(*command, "--target", home))


def maven(name, artifacts):
    """Returns a folder with the jars of each "group:artifact:version", and those they need."""

    def fill(home):
        pom = home / "pom.xml"
        pom.write_text(POM.format("".join(DEPENDENCY.format(*a.split(":")) for a in artifacts)))
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
        options = f"-DoutputDirectory={home}", "-DincludeScope=runtime"
        call("mvn", "-B", "-q", "-f", pom, *options, goal)

    return folder(name, artifacts, fill)


def classes(name, sources, jars):
    """Compiles Java sources against a folder of jars, and returns the class path of both."""
    recipe = [source.read_text() for source in sources], sorted(j.name for j in jars.glob("*.jar"))
    command = ["javac", "-proc:none", "-encoding", "UTF-8", "-cp", f"{jars}/*", *sources]
    return f"{folder(name, recipe, lambda home: call(*command, '-d', home))}:{jars}/*"
