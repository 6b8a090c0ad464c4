import json
import os
import shutil
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import polars as pl
import psutil
import pytest
from harness import Command, mlplab, require
from playwright.sync_api import expect, sync_playwright
from polars.testing import assert_frame_equal
from shipping import MARKUP, customers

from mlplab import UserError, load
from mlplab.commands import serve
from mlplab.inference.forward import for_few_rows
from mlplab.inference.server import MAX_BYTES

OFFLINE = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@pytest.fixture(scope="module")
def served(runs):
    """`served("iris")` is a client of that run's server. Each must stop on Ctrl-C, having logged no fault."""
    clients = {}

    def stop(command):
        os.kill(command.pid, signal.SIGINT)
        result = command.wait()
        assert (result.code, result.err) == (130, "")

    def client(name):
        if name not in clients:
            command = Command("serve", runs[name], "--port", 0)
            cleanup.callback(stop, command)
            process = psutil.Process(command.pid)
            command.wait_until(lambda: any(port.status == "LISTEN" for port in process.net_connections()))
            host, port = process.net_connections()[0].laddr
            assert host == "127.0.0.1"
            own = httpx.Client(base_url=f"http://{host}:{port}", timeout=120, trust_env=False)
            clients[name] = cleanup.enter_context(own)
            assert own.get("/health").json() == {"status": "ok"}
        return clients[name]

    with ExitStack() as cleanup:
        yield client


def as_json(rows):
    return rows.with_columns(pl.col(pl.Date).cast(pl.String)).to_dicts()


def answers(client, rows):
    return pl.DataFrame(client.post("/predict", json={"rows": rows}).raise_for_status().json()["predictions"])


@pytest.mark.parametrize("name", ["binary", "markup", "multilabel", "outputs"])
def test_answers_equal_the_predictors(runs, served, name):
    rows = customers(400, seed=3)
    expected = load(runs[name]).predict(rows)
    for count in (1, 400):
        assert_frame_equal(answers(served(name), as_json(rows[:count])), expected[:count], abs_tol=1e-6)


def test_cells_are_read_as_in_a_file_and_unknown_ones_counted(served):
    client, clean = served("binary"), as_json(customers(1, 0))[0] | {"age": 31.5, "member": "yes", "town": None}
    loose = clean | {"age": " 31.5", "member": True, "town": "", "plan": clean["plan"].upper()}
    assert_frame_equal(answers(client, [loose]), answers(client, [clean]))
    assert client.post("/predict", json={"rows": [clean | {"plan": "gold"}]}).json()["unknown"] == {"plan": 1}
    assert client.post("/predict", json={"rows": []}).json()["predictions"] == []


def test_a_series_comes_as_its_values_or_as_lags(runs, served):
    client, levels = served("series"), [1000.0, 1003.0, 1006.0, 1008.0]
    forecasts = answers(client, [{"level": level} for level in [*levels, None]])["prediction"]
    lags = answers(client, [{f"level_lag_{steps}": levels[-steps] for steps in range(1, 5)}]).item()
    assert forecasts[0] is None
    assert [forecasts[-1], lags] == pytest.approx([load(runs["series"]).forecast(levels)["prediction"].item()] * 2)


def test_clients_at_once_each_get_their_own_answer(runs, served):
    client, rows = served("markup"), customers(200, seed=4)
    with ThreadPoolExecutor(32) as clients:
        tables = clients.map(lambda pair: answers(client, as_json(pair)), rows.iter_slices(2))
    assert_frame_equal(pl.concat(tables), load(runs["markup"]).predict(rows), abs_tol=1e-6)


@pytest.mark.parametrize("fault", [{"age": "old"}, {"age": [1]}, {"joined": "soon"}, {"plan": {}}, {"town": ...}])
def test_a_refusal_names_the_row_and_the_field(served, fault):
    good, other = as_json(customers(2, 0))
    bad = {name: cell for name, cell in (other | fault).items() if cell is not ...}
    response = served("binary").post("/predict", json={"rows": [good, bad]})
    assert response.status_code == 422
    assert [fault["loc"] for fault in response.json()["detail"]] == [["body", "rows", 1, *fault]]


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"rows": 1}', b'{"rows": [1]}', b'{"rows": ["x"]}', b"\xff"])
def test_a_malformed_body_is_refused(served, body):
    assert served("markup").post("/predict", content=body).status_code == 422


def test_limits_are_stated_and_kept(served):
    client = served("binary")
    assert "16 MiB, and 10,000 rows" in client.get("/openapi.json").json()["info"]["description"]
    assert client.post("/predict", json={"rows": [{}] * 10_001}).status_code == 413
    assert client.post("/predict", content=b" " * (MAX_BYTES + 1)).status_code == 413
    assert client.post("/predict", content=iter([b" " * MAX_BYTES, b" "])).status_code == 413
    rows = b"level,other\n" + b"1,2\n" * 100_001
    assert served("series").post("/predict/file", files={"file": ("rows.csv", rows)}).status_code == 413
    assert client.get("/health", headers={"Host": "elsewhere.example"}).status_code == 400


def test_openapi_describes_the_columns(runs, served):
    body = served("binary").get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    row = body["content"]["application/json"]["schema"]["properties"]["rows"]["items"]
    assert row["required"] == load(runs["binary"]).columns
    assert row["properties"]["age"] == {"type": ["number", "null"]}
    assert set(row["properties"]["plan"]["anyOf"][0]["enum"]) == {"basic", "Plus", "NA", "数据"}


def test_an_upload_gives_what_the_command_gives(runs, served):
    client, content = served("binary"), runs.test_file.read_bytes()
    response = client.post("/predict/file", files={"file": ("rows.csv", content)})
    printed = mlplab("predict", runs["binary"], runs.test_file, "--keep-all").ok().out
    assert_frame_equal(pl.read_csv(response.content), pl.read_csv(printed.encode()), abs_tol=1e-6)
    response = client.post("/predict/file", files={"file": ("my rows.parquet", content)})
    assert response.status_code == 422
    assert response.json()["detail"][0]["msg"].startswith("my rows.parquet cannot be read")
    assert client.post("/predict/file?decimal=dash", files={"file": ("rows.csv", content)}).status_code == 422


def test_a_taken_port_and_a_missing_extra_are_named(runs, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mlplab("serve", runs["iris"], "--port", taken.getsockname()[1]).refused("in use", "--port")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(UserError, match=r"pip install 'mlplab\[serve\]'"):
        serve.main([str(runs["iris"])])


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        require("Chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[f"--{flag}" for flag in OFFLINE.split()])


@pytest.fixture
def visit(browser, served):
    """Opens a run's page on a phone's width. It must ask no other server, raise no error, and fit."""
    page, faults, requests = browser.new_page(viewport={"width": 375, "height": 700}), [], []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def visit(name):
        page.goto(str(served(name).base_url))
        page.wait_for_selector("#result .note")
        return page

    yield visit
    assert not faults
    assert all(url.removeprefix("blob:").startswith(page.url) for url in requests)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.close()


def test_the_form_and_the_upload_show_users_text_as_text(runs, visit):
    page = visit("markup")
    row = {"age": 70.5, "plan": "basic", "member": None, MARKUP: "<b>x</b>"}
    page.get_by_label("age").fill("70.5")
    page.get_by_label("plan").select_option("basic")
    page.get_by_label(MARKUP).select_option("<b>x</b>")
    page.get_by_role("button", name="Predict").click()
    label, *probabilities = load(runs["markup"]).predict(row).row(0)
    expect(page.locator(".answer")).to_have_text(label)
    expect(page.locator(".bars:not(.effects) .share")).to_have_text([f"{share:.1%}" for share in probabilities])
    widths = [bar.bounding_box()["width"] for bar in page.locator(".bars:not(.effects) .bar").all()]
    assert [width / sum(widths) for width in widths] == pytest.approx(probabilities, abs=0.02)

    page.set_input_files("#file", runs.test_file)
    expect(page.locator("#table")).to_contain_text("80 rows")
    expect(page.locator("th", has_text=MARKUP)).to_have_count(2)
    assert page.locator("img, b").count() == 0
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert set(pl.read_csv(download.value.path())[MARKUP]) == {"<b>x</b>", "'=1+1"}


def test_the_form_marks_the_field_that_was_refused(visit):
    page = visit("binary")
    page.get_by_label("joined").fill("soon")
    page.get_by_role("button", name="Predict").click()
    expect(page.get_by_role("alert")).to_contain_text("is not a date")
    expect(page.get_by_label("joined")).to_have_attribute("aria-invalid", "true")


def test_the_pad_reads_a_drawn_digit(visit):
    page = visit("digits")
    pad = page.locator("#pad").bounding_box()
    ring = [(50, 15), (35, 25), (30, 50), (35, 75), (50, 85), (65, 75), (70, 50), (65, 25), (50, 15)]
    for number, (x, y) in enumerate(ring):
        page.mouse.move(pad["x"] + x * pad["width"] / 100, pad["y"] + y * pad["height"] / 100)
        if number == 0:
            page.mouse.down()
    page.mouse.up()
    expect(page.locator(".answer")).to_have_text("0")
    expect(page.locator(".bar")).to_have_count(10)
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".answer")).to_have_count(0)


def test_an_upload_is_answered_with_what_the_reader_left_out(served):
    rows = "sepal_length,sepal_width,petal_length,petal_width,Name\n" + "5.1,3.5,1.4,0.2,a\n" * 3
    for content, count in ((rows + "15.3,10.5,4.2,0.6,合计\n", 1), (rows, 0)):
        files = {"file": ("mine.csv", content.encode())}
        notes = served("iris").post("/predict/file?answer=preview", files=files).json()["notes"]
        assert len(notes) == count and all("合计" in note and "mine.csv" in note for note in notes)
        assert json.loads(served("iris").post("/predict/file", files=files).headers["X-Notes"]) == notes


def test_cells_outside_the_training_range_are_counted(served, visit):
    client, row = served("iris"), {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": None}
    for cell, count in (("5.1", 0), ("8", 0), ("500", 2), ('"500"', 2), ("1e999", 2), ('"-inf"', 2)):
        body = json.dumps({"rows": [row, row]}).replace("5.1", cell)
        assert client.post("/predict", content=body).json()["outside"] == ({"sepal_length": count} if count else {})
    files = {"file": ("rows.csv", b"500,3.5,1.4,inf\n500,3.5,1.4,0.2\n")}
    assert client.post("/predict/file", files=files).headers["X-Outside-Cells"] == "3"
    preview = client.post("/predict/file?answer=preview", files=files).json()
    assert preview["outside"] == {"sepal_length": 2, "petal_width": 1}
    answer = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["responses"]["200"]
    assert "outside" in answer["content"]["application/json"]["schema"]["required"]
    page = visit("iris")
    page.get_by_label("sepal_length").fill("500")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#result")).to_contain_text("unreliable: sepal_length (1)")


def test_the_page_draws_a_forecast_with_its_band(runs, visit):
    page, levels = visit("series"), pl.read_csv(runs.series_file)["level"][-20:]
    page.get_by_label("values of level").fill(" ".join(map(str, levels)))
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#result")).to_contain_text("From 20 values")
    expected = load(runs["series"]).forecast(levels.to_list(), interval=0.9)
    assert float(page.locator(".answer").inner_text().replace(",", "")) == pytest.approx(
        expected["prediction"][0], abs=0.06
    )
    assert page.locator(".band").get_attribute("points")
    page.get_by_label("Steps ahead").fill("5")
    page.set_input_files("#file", runs.series_file)
    expect(page.locator("#result")).to_contain_text("From 200 values")
    expect(page.locator(".steps p")).to_have_count(5)


def test_the_page_draws_effects_and_intervals(runs, visit):
    page = visit("outputs")
    page.get_by_label("age").fill("70")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator(".answer").first).to_contain_text("90% interval")
    assert page.locator(".effects").first.locator("span").first.inner_text() in load(runs["outputs"]).columns


def test_a_few_rows_get_the_predictors_values_from_the_stacked_members(runs):
    predictor = load(runs["binary"])
    raw = next(predictor.batches(runs.test_file)).raw[:16]
    assert for_few_rows(predictor.model)(raw) == pytest.approx(predictor.values(raw), abs=1e-6)
