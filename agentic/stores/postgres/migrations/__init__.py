"""The tables and functions of the schema `agentic`, as the steps that have made them."""

from importlib.resources import files

# Step N takes a schema to format N. A released step is never edited: add the next.
STEPS = (
    "1_tables",
    "2_calls",
    "3_many_runs",
    "4_listings",
    "5_files",
    "6_queue",
    "7_links",
    "8_lock_order",
)


def script_from(format: int) -> str:
    """What brings a schema of that format up to date."""
    folder = files(__name__)
    return "\n".join((folder / f"{step}.sql").read_text("utf-8") for step in STEPS[format:])
