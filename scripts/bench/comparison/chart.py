"""Draws the rates of the word counts and of Yahoo's job, with a Matplotlib installed apart."""

import json
import statistics
import subprocess
import sys

OURS, THEIRS, INK = "#1f6feb", "#9aa4b2", "#24292f"


def draw(races, path):
    from peers import install

    shown = {title: race for title, race in races.items() if title.startswith(("Word", "Yahoo"))}
    if not shown:
        sys.exit("--chart needs the job 'words' or 'yahoo'.")
    python = install.python("chart", ["matplotlib==3.10.7"])
    subprocess.run([python, __file__, path], input=json.dumps(shown), text=True, check=True)


def bars(axes, title, race):
    rates = {name: [rate / 1e6 for rate in run["rate"]] for name, run in race.items()}
    names = sorted(rates, key=lambda name: statistics.median(rates[name]))
    for row, name in enumerate(names):
        median, low, high = (f(rates[name]) for f in (statistics.median, min, max))
        axes.barh(row, median, 0.7, color=OURS if name.startswith("Rainband") else THEIRS)
        axes.plot([low, high], [row, row], color=INK, linewidth=0.8)
        place = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
        axes.annotate(f"{median:.2f}", (high, row), **place)
    axes.set_yticks(range(len(names)), names)
    axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
    axes.set_xticks([])
    axes.margins(x=0.08)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main():
    import matplotlib.pyplot as plt

    races = json.load(sys.stdin)
    heights = [len(race) + 0.5 for race in races.values()]
    plt.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "rainband"})
    size = 8, 0.27 * sum(heights) + 0.35 * len(races) + 0.3
    figure, panels = plt.subplots(
        len(races), squeeze=False, figsize=size, height_ratios=heights, layout="constrained"
    )
    for (axes,), (title, race) in zip(panels, races.items(), strict=True):
        bars(axes, title, race)
    panels[-1][0].set_xlabel("Millions per second: the median, and a line from lowest to highest")
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
