"""Threads and processes are reused, and with them Django's connections."""

from tests.support import run_script, script

APP = """
import os
from urllib.parse import urlsplit

import django
from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import connection

url = urlsplit(os.environ["APP_DATABASE"])
settings.configure(DATABASES={"default": {
    "ENGINE": "django.db.backends.postgresql", "NAME": url.path[1:], "USER": url.username,
    "PASSWORD": url.password, "HOST": url.hostname, "PORT": url.port, "CONN_MAX_AGE": None,
}})
django.setup()

def query(drop: bool = False) -> int:
    with connection.cursor() as cursor:
        if drop:
            cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]

async def aquery(drop: bool = False) -> int:
    return await sync_to_async(query)(drop)

def idle():
    pass
"""
MAIN = """
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import app
from django.db import connection
from agentic import Plan
from agentic.executors import ProcessExecutor

def run(executor, fn, **parameters):
    plan = Plan("p")
    plan.add("t", fn, **parameters)
    return plan.run(executor=executor, check=False).tasks["t"]

with ProcessExecutor(1) as processes, ThreadPoolExecutor(1) as thread:
    for executor in (processes, thread, None):
        for fn in (app.query, app.aquery):
            assert run(executor, fn, drop=True).failure.type == "OperationalError"
            assert run(executor, fn).status == "completed", (executor, fn)
    assert run(thread, app.query).output == run(thread, app.query).output

    connection.settings_dict["CONN_MAX_AGE"] = 0
    with ThreadPoolExecutor(1) as thread:
        assert run(thread, app.query).output != run(thread, app.query).output

# A forked process must not close the connection that it shares with its parent.
ours = app.query()
with ProcessPoolExecutor(1, get_context("fork")) as pool:
    pool.submit(int).result()
    assert run(pool, app.idle).status == "completed"
assert app.query() == ours
"""


def test_attempts_recover_after_a_connection_drops(server, tmp_path, monkeypatch):
    monkeypatch.setenv("APP_DATABASE", server.database())
    script(tmp_path, APP, "app.py")
    done = run_script(script(tmp_path, MAIN))
    assert done.returncode == 0, done.stderr
