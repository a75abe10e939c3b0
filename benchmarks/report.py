"""Turns measured rows into Markdown tables and charts."""

from harness import OURS
from matplotlib.figure import Figure

CHARTS = {"segments.svg": "segmented sum, about 2^26 float32", "reduce.svg": "reduce: device time, 2^28 items"}


def number(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(group, rows):
    names = list(dict.fromkeys(name for row in rows for name in row["times"]))
    has_floor = any(row["floor"] for row in rows)
    lines = [
        [f"{group}, {rows[0]['unit']}", *names, *["floor"] * has_floor],
        ["---", *["---:"] * (len(names) + has_floor)],
    ]
    for row in rows:
        lines.append(
            [row["case"], *(number(row["times"].get(name)) for name in names), *[number(row["floor"])] * has_floor]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(group, rows, path):
    """Each contender's time as a multiple of the floor."""
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(name for row in rows for name in row["times"]):
        points = [(i, row["times"][name] / row["floor"]) for i, row in enumerate(rows) if name in row["times"]]
        axes.plot(*zip(*points, strict=True), "o-", label=name, linewidth=2.5 if name.startswith(OURS) else 1)
    axes.axhline(1, color="gray", linestyle=":")
    axes.set_xticks(range(len(rows)), [row["case"] for row in rows], rotation=25, ha="right")
    axes.set(title=group, yscale="log", ylabel="time / memory-bandwidth floor")
    axes.yaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper")
    figure.savefig(path, metadata={"Date": None})


def write(rows, folder):
    groups = {}
    for row in rows:
        groups.setdefault(row["group"], []).append(row)
    for name, group in CHARTS.items():
        if group in groups:
            chart(group, groups[group], folder / name)
    text = "\n\n".join(table(group, members) for group, members in groups.items())
    (folder / "tables.md").write_text(text + "\n")
    return text
