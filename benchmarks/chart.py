"""The README's chart: tfrio's throughput as a multiple of TensorFlow's."""

import matplotlib
from matplotlib.figure import Figure


def draw(tables, path):
    matplotlib.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "tfrio", "font.family": "sans-serif"}
    )
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    for axes, table in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True):
        column = table.header.index("× TensorFlow")
        bars = axes.barh(
            [row[0] for row in table.rows], [row[column] for row in table.rows], color="#2b6cb0"
        )
        axes.bar_label(bars, fmt="%.1f×", padding=3)
        axes.axvline(1, color="#dd6b20", label="TensorFlow")
        axes.set(title=table.title, xlabel="times TensorFlow's throughput")
        axes.invert_yaxis()
        axes.margins(x=0.2)
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
