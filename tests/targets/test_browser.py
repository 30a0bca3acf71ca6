"""The page in extras/web, in headless Chromium. Its WebGPU runs on a software adapter."""

import functools
import http.server
import os
import shutil
import threading

import cv2
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

from fluid_onnx import convert
from tests.converting import ROOT, linear_model
from tests.harness import build, import_paddle, weight

F = import_paddle().nn.functional
PICTURE = np.random.default_rng(0).integers(0, 256, (8, 12, 3), "uint8")
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])  # the page's defaults
FLAGS = [
    *("--headless", "--no-first-run", "--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
    *(
        "--enable-unsafe-webgpu",
        "--use-webgpu-adapter=swiftshader",
        "--enable-features=Vulkan",
        "--use-angle=swiftshader",
    ),
]


@pytest.fixture(scope="module")
def page(web_package):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("it needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS, *(["--no-sandbox"] if is_root else [])]:
        options.add_argument(flag)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=ROOT)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser.get(f"http://127.0.0.1:{server.server_port}/extras/web/")
        WebDriverWait(browser, 120).until(lambda _: browser.find_elements("css selector", "body[data-ready]"))
        yield browser
        server.shutdown()


def run_on(page, provider, model, folder):
    """Returns the line of status."""
    cv2.imwrite(str(folder / "picture.png"), PICTURE[..., ::-1])
    page.find_element("id", "model").send_keys(str(model))
    page.find_element("id", "picture").send_keys(str(folder / "picture.png"))
    Select(page.find_element("id", "provider")).select_by_value(provider)
    page.find_element("tag name", "button").click()
    status = page.find_element("id", "status")
    WebDriverWait(page, 240).until(lambda _: status.text.startswith(("Ran", "Failed")))
    return status.text


def network(x):
    """It has each form that WebGPU's kernels get wrong: two activations, six channels, and a slice from the end."""
    x = F.hardswish(F.conv2d(x, weight(6, 3, 3, 3), weight(6))).clip(-0.2, 1.5)
    x = F.conv2d(x, weight(8, 6, 3, 3), stride=2)
    return F.softplus(x[:, :, :, 4::-3]).flatten(1)


@pytest.mark.parametrize("provider", ["wasm", "webgpu"])
def test_the_page_shows_what_paddle_computes(provider, page, tmp_path):
    x = ((PICTURE / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype("float32")
    example = build(network, tmp_path / "model", x=x)
    name = "<img src=x>"
    default_name = convert(example.path, tmp_path / "model.onnx").outputs[0].name
    result = convert(example.path, tmp_path / "model.onnx", target="web", rename={default_name: name})
    assert run_on(page, provider, result.path, tmp_path).startswith("Ran on Web")
    assert page.find_element("tag name", "caption").text.startswith(f"{name}: float32[1, ")
    rows = [row.text.split() for row in page.find_elements("css selector", "tbody tr")]
    (want,) = example.expected[0][0]
    assert [int(index) for index, _ in rows] == np.argsort(-want)[:5].tolist()
    np.testing.assert_allclose([float(value) for _, value in rows], np.sort(want)[::-1][:5], rtol=1e-4)


def test_the_page_says_why_it_cannot_feed_a_model(page, tmp_path):
    model = convert(linear_model(tmp_path), tmp_path / "model.onnx").path
    assert "This page feeds one float32 input" in run_on(page, "wasm", model, tmp_path)
