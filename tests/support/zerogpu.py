"""ZeroGPU without a GPU: the real `spaces` package against a loopback mock of its device API.

As a script, it runs `app.py` with the worker's GPU emulated on the CPU. The parent process is unchanged:
`spaces` fakes CUDA there, packs the weights to disk and forks the worker.
"""

import json
import runpy
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qsl, urlsplit


class DeviceApi(ThreadingHTTPServer):
    def __init__(self, offload_directory):
        super().__init__(("127.0.0.1", 0), DeviceApiHandler)
        self.calls = []  # (path, query parameters)
        self.has_quota = True
        self.reuses_workers = True
        self.env = {
            "SPACES_ZERO_GPU": "true",
            "SPACE_ID": "me/app",
            "SYSTEM": "spaces",
            "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{self.server_port}",
            "ZEROGPU_OFFLOAD_DIR": offload_directory,
            "ZEROGPU_MMAP_AUTOPRUNE_PATTERN": "/matches-nothing/*",  # it deletes the model files that match
        }
        Thread(target=self.serve_forever, daemon=True).start()

    def get_calls(self, path):
        return [parameters for called_path, parameters in self.calls if called_path == path]


class DeviceApiHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        url, status, body = urlsplit(self.path), 200, {}
        self.server.calls.append((url.path, dict(parse_qsl(url.query))))
        if url.path == "/schedule" and self.server.has_quota:
            body = {
                "idle": self.server.reuses_workers,
                "nvidiaIndex": 0,
                "nvidiaUUID": "0",
                "allowToken": "a",
            }
        elif url.path == "/schedule":
            status, body = 429, {"left": 3, "wait": 3600}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def emulate_worker_gpu():
    import torch
    from spaces.zero import torch as zero_torch
    from spaces.zero.torch import patching
    from spaces.zero.wrappers._worker import Worker

    class CudaOnCpu(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            def replace_device(value):
                return torch.device("cpu") if isinstance(value, torch.device) else value

            kwargs = {name: replace_device(value) for name, value in (kwargs or {}).items()}
            return function(*map(replace_device, args), **kwargs)

    def unpack_to_cpu(callback):
        for pack in patching.tensor_packs:
            with Path(pack.path()).open("rb") as file:
                for tensor, _, size in [
                    *(entry for batch in pack.batches for entry in batch),
                    *pack.big_tensors,
                ]:
                    storage = torch.frombuffer(bytearray(file.read(size)), dtype=tensor.dtype).clone()
                    for fake in pack.fakes[tensor]:
                        fake.data = storage.as_strided(tensor.shape, tensor.stride())

    def serve_on_cpu(*arguments, serve=Worker.serve):
        with CudaOnCpu():
            serve(*arguments)

    zero_torch.init, zero_torch.move, Worker.serve = lambda uuid: None, unpack_to_cpu, serve_on_cpu


if __name__ == "__main__":
    sys.path[0] = str(Path.cwd())
    emulate_worker_gpu()
    runpy.run_path("app.py", run_name="__main__")
