import re


def test_steps_fall_and_replay_catches_a_deleted_decision(user):
    *trips, replay, tampered = user.python(user.examples / "taxi_agent.py").stdout.splitlines()
    steps = [int(re.search(r"(\d+) steps", trip)[1]) for trip in trips]
    assert all(trip.endswith("fetched and delivered") for trip in trips)
    assert steps[2] <= steps[1] < steps[0] / 2
    assert replay == f"replay: {sum(steps)} of {sum(steps)} decisions confirmed"
    assert tampered == "after tampering, decision 7: it is missing from the store"
