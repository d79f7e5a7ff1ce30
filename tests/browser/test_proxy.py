"""The dashboard behind a reverse proxy: under a path prefix, and with its connections cut."""

import re
import socket
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from scripts.support.processes import start_server
from steerscope import Lab
from tests.browser.dashboard_page import type_and_submit, upload_image, wait_for_captions


class ProxyHandler(BaseRequestHandler):
    """Forwards only `/myapp`, as a web server's location block does."""

    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream, suppress(OSError):
            self.server.connections.append(self.request)
            Thread(target=self.copy_responses, args=[upstream], daemon=True).start()
            while data := self.request.recv(65536):
                if re.match(rb"(GET|POST) (?!/myapp)", data):
                    return
                upstream.sendall(re.sub(rb"^(GET|POST) /myapp/", rb"\1 " + self.server.prefix, data))

    def copy_responses(self, upstream):
        with suppress(OSError):
            while data := upstream.recv(65536):
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def app(browser, tiny_bundle):
    with start_server("--bundle", tiny_bundle, env={"GRADIO_ROOT_PATH": "/myapp"}) as server:
        yield server


@contextmanager
def start_proxy(app, forwarded_prefix):
    with ThreadingTCPServer(("127.0.0.1", 0), ProxyHandler) as proxy:
        proxy.upstream, proxy.prefix = ("127.0.0.1", urlsplit(app.url).port), forwarded_prefix
        proxy.daemon_threads, proxy.connections = True, []
        proxy.url = f"http://127.0.0.1:{proxy.server_address[1]}"
        Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize(("path", "forwarded_prefix"), [("/myapp", b"/myapp/"), ("/myapp/", b"/")])
@pytest.mark.slow
def test_dashboard_works_under_root_path(
    app, load_page, tiny_bundle, get_gallery_path, path, forwarded_prefix
):
    with start_proxy(app, forwarded_prefix) as proxy:
        page = load_page(f"{proxy.url}{path}#image=3")
        lab, image = Lab.load(tiny_bundle), get_gallery_path("cat")
        assert wait_for_captions(page)[0].split() == lab.gallery[3].caption.split()
        page.wait_for_function("document.getElementById('working-image').naturalWidth")
        assert upload_image(page, image)[0].split() == lab.caption(image).split()


@pytest.mark.slow
def test_request_completes_after_its_connection_is_cut(app, load_page, tiny_bundle):
    lab, prompt = Lab.load(tiny_bundle), "what is it"
    with start_proxy(app, b"/") as proxy:
        page = load_page(f"{proxy.url}/myapp/#image=3")
        wait_for_captions(page)
        with page.expect_response("**/queue/data*"):
            type_and_submit(page, "#prompt", prompt)
        for connection in list(proxy.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        expect(page.locator("#caption-unedited")).to_contain_text(lab.caption(lab.gallery[3], prompt=prompt))
