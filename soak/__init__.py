"""Kills workers at random while people answer, then checks that nothing went wrong."""
