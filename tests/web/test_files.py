import base64
import re

import pandas as pd
import pytest
from starlette.testclient import TestClient

from agentic import Approval, File, Plan, task
from agentic.web import User, create_app
from tests.support import echo, single

PIXEL = base64.b64decode("R0lGODlhAQABAAAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw==")
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'


def files() -> tuple[File, File, File, pd.DataFrame]:
    return (
        File.of(PIXEL, name="pixel.gif"),
        File.of(SVG, name='"<b>é.svg', media_type="image/png"),
        File.of(b"no table", name="false.parquet"),
        pd.DataFrame({"<i>": [f"<b>row {n}" for n in range(50)]}),
    )


@pytest.fixture
def run(store):
    plan = Plan("shown")
    plan.add("gate", task(echo, approval=True), value=plan.add("make", files).output)
    return plan.run(run_id="a/files/b", store=store)


def test_pages_show_images_and_first_rows_and_offer_the_rest(client, run):
    for page in ("/runs/a%2Ffiles%2Fb/tasks/make", f"/requests/{run.requests[0].id}", "/"):
        text = client.get(page).text
        [image] = re.findall(r'<img src="([^"]*images[^"]*)"', text)
        assert "&lt;b&gt;row 9<" in text and "row 10<" not in text and "50 rows" in text
        assert "<b>row" not in text and "<b>é" not in text and "<i>" not in text
        downloads = re.findall(r'href="(/api[^"]*/files/[^"]*)"', text)
        assert len(downloads) == 4
    assert (client.get(image).headers["content-type"], client.get(image).content) == (
        "image/gif",
        PIXEL,
    )
    svg = client.get(downloads[1])
    assert (svg.content, svg.headers["content-type"]) == (SVG, "application/octet-stream")
    assert svg.headers["content-disposition"] == "attachment; filename*=UTF-8''%22%3Cb%3E%C3%A9.svg"
    as_image = f"/runs/a%2Ffiles%2Fb/images/{run.outputs['make'][1]['$file']}"
    assert client.get(as_image).status_code == 404


def test_a_file_needs_a_sign_in_and_its_own_run(client, client_of, store, run):
    digest = run.outputs["make"][0]["$file"]
    single(echo, value=1).run(run_id="other", store=store)
    for route in ("/api/runs/{}/files/{}", "/runs/{}/images/{}"):
        assert client.get(route.format("other", digest)).status_code == 404
        assert client_of().get(route.format("a%2Ffiles%2Fb", digest)).status_code == 401


def test_an_inbox_only_user_gets_only_the_files_of_their_own_requests(store):
    plan = Plan("two")
    for name, data in (("ann", PIXEL), ("bob", PIXEL + b"bob")):
        plan.add(name, task(echo, approval=Approval(to=name)), value=File.of(data))
    own, other = sorted(plan.run(run_id="r", store=store).requests, key=lambda r: r.task_id)
    ann = User("ann", can_decide=True, inbox_only=True)
    client = TestClient(create_app(store, sign_in=lambda request: ann), "http://127.0.0.1")
    links = re.findall(r'"(/[^"]*/(?:files|images)/[^"]*)"', client.get("/").text)
    assert [client.get(link).content for link in links] == [PIXEL, PIXEL]
    digest = other.parameters["value"]["$file"]
    for id in (own.id, other.id):
        assert client.get(f"/api/requests/{id}/files/{digest}").status_code == 404
        assert client.get(f"/requests/{id}/images/{digest}").status_code == 404
    assert client.get(f"/api/runs/r/files/{digest}").status_code == 403
