"""Undoing a run that would end failed, rejected or cancelled."""
