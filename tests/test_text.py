import difflib

import pytest

from agentic.text import suggest

NAMES = [*(f"step_{number}" for number in range(5000)), "send_invoice", "fetch_order"]


@pytest.mark.parametrize("slip", ["tend_invoice", "send_invoise", "sendinvoice", "end_invoice"])
def test_a_slip_is_found_among_many_names_without_comparing_them_all(monkeypatch, slip):
    def compare(wrong, names, n):
        assert len(names) <= 100
        return real(wrong, names, n)

    real = difflib.get_close_matches
    monkeypatch.setattr(difflib, "get_close_matches", compare)
    assert suggest(slip, NAMES) == "did you mean 'send_invoice'?"
