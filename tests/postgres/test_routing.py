"""The tests of routing that lean on the store, on PostgreSQL."""

import pytest

from agentic.stores.postgres import PostgresStore
from agentic.testing import VirtualClock
from tests.runs import test_routing as routing

test_reminders = routing.test_reminders_keep_the_id_and_missed_ones_come_as_one
test_escalation = routing.test_an_escalation_needs_no_worker_and_is_told_once
test_a_cancel = routing.test_a_request_that_outlives_a_cancel_is_still_reminded_of
test_an_edit = routing.test_an_edit_beyond_the_approver_goes_to_those_who_can
test_history = routing.test_history_is_filtered_and_paged


@pytest.fixture
def office(url):
    with PostgresStore(url, VirtualClock()) as store:
        yield routing.Office(store)
