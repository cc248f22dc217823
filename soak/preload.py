"""Imported once by the fork server, so that a new worker starts in milliseconds."""

import gc

import jsonschema  # noqa: F401
import tenacity  # noqa: F401

import soak.people  # noqa: F401
from soak import schedules
from soak.plan import plan

plan.check()
plan.preview(inputs={"order_id": "A-17", "job": "refund-0", "life": 1})
schedules.plan.preview(inputs={"firing": ""})
gc.freeze()
