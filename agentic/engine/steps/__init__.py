"""The kinds of step: one class for each. Importing a class registers it."""

from agentic.engine.steps import fan_out as fan_out
from agentic.engine.steps import flow as flow
from agentic.engine.steps import loop as loop
from agentic.engine.steps import sub_plan as sub_plan
from agentic.engine.steps import task as task
from agentic.engine.steps import waits as waits
