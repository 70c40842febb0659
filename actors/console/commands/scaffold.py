"""Creates a new project from the files in template/."""

from importlib import resources
from pathlib import Path

from rainband.topology.core import checks


def create(folder: Path) -> list[Path]:
    name = checks.name("a project", folder.resolve().name)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} is not an empty folder. Choose another name.")
    folder.mkdir(parents=True, exist_ok=True)
    made = []
    for file in (resources.files(__package__) / "template").iterdir():
        text = file.read_text("utf-8").replace("{{name}}", name)
        made.append(folder / file.name.removesuffix(".txt"))
        made[-1].write_text(text.replace("{{quoted}}", repr(name)), "utf-8")
    return sorted(made)
