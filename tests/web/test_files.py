import base64
import re

import pandas as pd
import pytest

from agentic import File, Plan, task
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
