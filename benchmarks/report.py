"""Formatting results as reStructuredText tables, for standard output and the manual."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import pandas as pd

DOC_DIRECTORY = Path(__file__).parents[1] / "doc" / "benchmarks"


def format_environment():
    """Return the processor's name and the versions of torch and scikit-learn."""
    cpuinfo = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = match[1] if match else platform.processor()
    return f"{processor}, torch {version('torch')}, scikit-learn {version('scikit-learn')}"


def format_duration(seconds):
    if seconds >= 1:
        return f"{seconds:.1f} s"
    milliseconds = float(f"{1000 * seconds:.2g}")
    return f"{milliseconds:g} ms"


def format_table(frame, title, index_header=""):
    """Return ``frame`` as a list-table directive, with its index as the first column."""
    rows = [[index_header, *frame.columns], *frame.fillna("").itertuples()]
    lines = [f".. list-table:: {title}", "   :header-rows: 1", "   :stub-columns: 1", ""]
    for row in rows:
        for column_index, cell in enumerate(row):
            bullet = "*" if column_index == 0 else " "
            lines.append(f"   {bullet} - {cell}".rstrip())
    return "\n".join(lines)


def format_mean_table(
    results, metric, title, format_spec=".3f", highlight="min", rows="data", columns="model"
):
    """Return a table of the mean and standard error of ``results[metric]`` over the splits.

    ``rows`` and ``columns`` name the columns of ``results`` to group by. ``highlight`` selects
    the mean that is bold in each row: "min", "max" or None.
    """
    grouped = results.dropna(subset=metric).groupby([rows, columns])[metric]
    order = {"index": results[rows].unique(), "columns": results[columns].unique()}
    means = grouped.mean().unstack().reindex(**order).dropna(how="all", axis=1)
    standard_errors = grouped.sem().unstack().reindex(**order)
    error_spec = ".1g" if "g" in format_spec else format_spec

    def format_cell(row, column):
        mean = means.loc[row, column]
        if pd.isna(mean):
            return ""
        text = format(mean, format_spec)
        if highlight and text == format(means.loc[row].agg(highlight), format_spec):
            text = f"**{text}**"
        standard_error = standard_errors.loc[row, column]
        return text if pd.isna(standard_error) else f"{text}\xa0±{standard_error:{error_spec}}"

    cells = [[format_cell(row, column) for column in means.columns] for row in means.index]
    return format_table(pd.DataFrame(cells, means.index, means.columns), title)


def write_report(suite, blocks, options):
    """Print the text ``blocks``; with ``options.write_doc``, also write the suite's .inc file."""
    command = f"python -m benchmarks {suite}"
    if options.data:
        command += " --data DIRECTORY"
    if options.splits:
        command += f" --splits {options.splits}"
    text = "\n\n".join([f"Measured by ``{command}`` on {format_environment()}.", *blocks]) + "\n"
    print(text)
    if options.write_doc:
        DOC_DIRECTORY.mkdir(exist_ok=True)
        (DOC_DIRECTORY / f"{suite}.inc").write_text(text)
