def test_what_one_process_learns_blocks_an_action_in_the_next(user):
    assert user.python(user.examples / "multi_episode.py").stdout.splitlines() == [
        "day, live reading: COMMITTED",
        "day, cached reading: COMMITTED",
        "day, stale reading: STALE_EVIDENCE",
        "day, another stale reading: STALE_EVIDENCE",
        "day, normal reading: nothing to do",
        "  learned block_stale_actions: 2 STALE_EVIDENCE",
        "night, cached reading: BLOCK_STALE_ACTIONS_BLOCKED",
        "night, warm reading: NEGATIVE_PREDICTION",
        "night, live reading: COMMITTED",
    ]


def test_without_the_lesson_the_same_action_is_committed(user):
    printed = user.python(user.examples / "multi_episode.py", "night").stdout
    assert "night, cached reading: COMMITTED" in printed
