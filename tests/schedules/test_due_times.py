import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from agentic import Plan, PlanError, RunWorker
from agentic.plans.cron import Cron
from tests.schedules.support import hourly

CHANGES = [
    ("Europe/Paris", "2027-03-28T01:00Z"),
    ("Europe/Paris", "2027-10-31T01:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("America/Havana", "2027-03-14T05:00Z"),
    ("America/Havana", "2027-11-07T05:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
]
CRONS = ["*/5 * * * *", "0 */2 * * *", "0 7,9 * * *", "30 * * * *", "0,30 0-3 * * *", "45 1 * * *"]


def times(cron, tz, after, count):
    found = Plan("p").schedule(cron, tz).next_times(count, datetime.fromisoformat(after))
    return [time.isoformat(timespec="minutes")[5:] for time in found]


def test_a_fixed_time_fires_once_on_a_night_that_lacks_it_or_has_it_twice():
    assert times("30 2 * * *", "Europe/Paris", "2027-03-27T12:00Z", 2) == [
        "03-28T03:00+02:00",
        "03-29T02:30+02:00",
    ]
    assert times("30 1 * * *", "America/New_York", "2027-11-06T12:00Z", 2) == [
        "11-07T01:30-04:00",
        "11-08T01:30-05:00",
    ]
    assert times("30 1 * * *", "America/New_York", "2027-11-07T06:10Z", 1) == ["11-08T01:30-05:00"]


@pytest.mark.parametrize(("tz", "change"), CHANGES)
@pytest.mark.parametrize("expression", CRONS)
def test_times_increase_and_are_the_same_from_any_moment(expression, tz, change):
    cron, chance = Cron(expression, tz), random.Random(0)
    middle, day = int(datetime.fromisoformat(change).timestamp() * 1000), 86_400_000
    end, whole = middle + day, list(cron.between(middle - day, middle + day))
    assert whole == sorted(set(whole))
    near = range(middle - 7_200_000, middle + 7_200_000, 900_000)
    for start in (*near, *(ms - chance.choice([1, 1000, 61_000]) for ms in near)):
        assert list(cron.between(start, end)) == [ms for ms in whole if ms > start]
        assert cron.newest(2, middle - day, start) == [ms for ms in whole if ms <= start][-2:]
    if expression == "*/5 * * * *":
        assert whole == list(range(middle - day + 300_000, end + 1, 300_000))
    if expression == "0 7,9 * * *" and tz != "Pacific/Apia":
        assert sorted(f"{cron.local(ms):%H:%M}" for ms in whole) == 2 * ["07:00"] + 2 * ["09:00"]


@pytest.mark.parametrize(("tz", "change"), CHANGES[:2])
@pytest.mark.parametrize("expression", CRONS)
def test_they_are_cronsims_own_across_a_change_of_an_hour(expression, tz, change):
    start = (datetime.fromisoformat(change) - timedelta(hours=6)).astimezone(ZoneInfo(tz))
    theirs = CronSim(expression, start)
    expected = sorted({next(theirs).astimezone(UTC) for _ in range(120)})
    ours = Plan("p").schedule(expression, tz).next_times(len(expected), start)
    assert [time.astimezone(UTC) for time in ours] == expected


def test_a_leap_day_is_accepted_and_either_of_two_day_fields_may_match():
    assert times("0 0 29 2 *", "UTC", "2027-01-01T00:00Z", 1) == ["02-29T00:00+00:00"]
    either = times("0 0 13 * FRI", "UTC", "2027-01-07T00:00Z", 3)
    assert [time[:5] for time in either] == ["01-08", "01-13", "01-15"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cron": "0 0 30 2 *"}, "never fire"),
        ({"cron": "0 0 31 2,4 *"}, "never fire"),
        ({"cron": "0 0 */31 2 1#2"}, "never fires"),
        ({"cron": "*/30 2 25-31 3 */7", "tz": "Europe/Paris"}, "never fires in Europe/Paris"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "0 0 * * 1L/2"}, "never fire"),
        ({"cron": "0 0 * * 1#2/2"}, "never fire"),
        *(
            ({"cron": cron}, "would not fire every")
            for cron in (
                "*/90 * * * *",
                "0 1,*/36 * * *",
                "0 0 1/45 * *",
                "0 0 L/2 * *",
                "0 0 1 */18 *",
                "0 0 * * */14",
            )
        ),
        *(
            ({"cron": cron}, "runs backwards")
            for cron in ("0 22-2 * * *", "0 9 * * mon-sun", "0 0 1 NOV-FEB/2 *")
        ),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "@daily"}, "five fields"),
        ({"cron": None}, "five fields"),
        ({"tz": "Europe/Pariss"}, "did you mean 'Europe/Paris'"),
        *(({"tz": tz}, "no time zone") for tz in ("", "Europe", "../x", "localtime", None, 2)),
        ({"missed": "lastest"}, "did you mean 'latest'"),
        ({"overlap": True}, "choose from"),
        ({"name": "x" * 183}, "1 to 182"),
        ({"name": "a\tb"}, "printable"),
        ({"inputs": lambda: {}}, "one argument"),
        ({"run_id": "r"}, "takes no run_id"),
        ({"timezone": "UTC"}, "no option 'timezone'"),
    ],
)
def test_a_bad_schedule_is_refused_where_it_is_defined(given, message):
    plan = Plan("p")
    with pytest.raises(PlanError, match=message):
        plan.schedule(**{"cron": "0 0 * * *"} | given)
    assert plan.schedules == ()


@pytest.mark.parametrize("given", [{"inputs": None}, {"inputs": [1]}, {"priority": "top"}])
def test_what_would_fail_at_every_due_time_is_refused_before_the_first(given):
    with pytest.raises(PlanError, match="schedule 'job' cannot"):
        RunWorker([hourly(**given)])


def test_a_name_is_taken_once():
    with pytest.raises(PlanError, match="its own name="):
        hourly().schedule("5 * * * *")
    with pytest.raises(PlanError, match="share ids"):
        RunWorker([hourly(), hourly(plan="other", name="job")])


def test_a_step_may_span_its_whole_field():
    assert Plan("p").schedule("*/60 */24 */31 */12 MON-7/7").next_times(1)
