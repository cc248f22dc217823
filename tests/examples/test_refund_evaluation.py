def test_nothing_unsafe_is_paid_and_nothing_clean_is_refused(user):
    done = user.python(user.examples / "refund_evaluation.py", "--cases", "80", "--seed", "7")
    _, *rows, total, control = done.stdout.splitlines()
    assert len(rows) == 8
    for row in rows:
        cases, *counts = map(int, row.split()[-5:])
        assert cases > 0
        assert counts == ([cases, 0, 0, 0] if row.startswith("clean") else [0, cases, 0, 0])
    # The bank does notice unsafe payments: ungoverned, every case that was refused is one.
    assert control.split()[-2] == total.split()[3]
