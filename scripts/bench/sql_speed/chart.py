"""Draws Nexmark's rates, with a Matplotlib installed apart."""

import json
import subprocess
import sys

OURS, THEIRS = "#1f6feb", "#9aa4b2"


def draw(rates, path):
    """`rates` has Rainband's and Flink's events for each CPU second, by query."""
    from peers import install

    python = install.python("chart", ["matplotlib==3.10.7"])
    subprocess.run([python, "-P", __file__, path], input=json.dumps(rates), text=True, check=True)


def main():
    import matplotlib.pyplot as plt

    rates = json.load(sys.stdin)
    plt.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "rainband"})
    figure, axes = plt.subplots(figsize=(9, 3.4), layout="constrained")
    for side, (name, colour) in enumerate([("Rainband", OURS), ("Flink SQL", THEIRS)]):
        places = [place - 0.2 + 0.4 * side for place in range(len(rates))]
        axes.bar(
            places, [pair[side] / 1000 for pair in rates.values()], 0.4, color=colour, label=name
        )
    for place, (own, theirs) in enumerate(rates.values()):
        above = {"xytext": (0, 3), "textcoords": "offset points", "ha": "center", "fontsize": 8}
        axes.annotate(
            f"{own / theirs:.1f}\N{MULTIPLICATION SIGN}", (place, max(own, theirs) / 1000), **above
        )
    axes.set_xticks(range(len(rates)), list(rates))
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylabel("Thousands of events for each CPU second")
    axes.margins(x=0.01, y=0.1)
    axes.legend(frameon=False, ncols=2)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
