"""Hub to S3 through throttled loopback servers, against each leg alone.

With --verify, as the pipeline's pod runs it, the quantizing leg includes measuring fidelity.
"""

import shutil
import socket
import socketserver
import statistics
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

from tests.benchmarks import quantizer_harness as harness
from tests.hub_server import Throttle, running_hub
from tests.s3_server import running_s3, s3_client

REPO = "benchmark/model"
PIECE_BYTES = 256 << 10


@contextmanager
def throttled_proxy(url, throttle):
    """Forwards connections to `url`, slowing only what goes towards it."""

    def pump(source, target, limit):
        buffer = memoryview(bytearray(PIECE_BYTES))
        with suppress(OSError):
            while size := source.recv_into(buffer):
                limit.spend(size)
                target.sendall(buffer[:size])
            target.shutdown(socket.SHUT_WR)

    class Forwarder(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as upstream:
                for end in (upstream, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=pump, args=(upstream, self.request, Throttle()), daemon=True).start()
                pump(self.request, upstream, throttle)

    class Proxy(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

    with Proxy(("127.0.0.1", 0), Forwarder) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def download(url):
    with urlopen(url) as response:
        while response.read(1 << 20):
            pass


def one_round(source, hub, s3, env, options):
    """The transfers alone are timed without starting a process, the others with it."""
    local, client = options.work / "output-overlap", s3_client(env)
    arguments = [options.profile, options.device, *["--verify"] * options.verify]
    seconds = {
        "download": timed(download, f"{hub.url}/{REPO}/resolve/main/model.safetensors"),
        "quantize": harness.measure(harness.tryout_command(source, local, *arguments), local).seconds,
        "upload": timed(client.upload_file, str(local / "model.safetensors"), s3.bucket, "alone"),
    }
    whole = harness.measure(harness.tryout_command(REPO, f"s3://{s3.bucket}/out", *arguments), env=env)
    for entry in s3.client.list_objects_v2(Bucket=s3.bucket)["Contents"]:
        s3.client.delete_object(Bucket=s3.bucket, Key=entry["Key"])
    shutil.rmtree(local)
    return seconds, whole


def main():
    parser = harness.make_parser(__doc__)
    parser.add_argument(
        "--model", default="7b-widths", help="7b-widths, a folder or a hub id; one file of weights"
    )
    parser.add_argument("--rates", nargs="+", default=["100/100", "200/60", "100/62"], help="down/up in MB/s")
    parser.add_argument("--profile", default="w8a16")
    parser.add_argument("--verify", action="store_true")
    options = parser.parse_args()
    harness.prepare_checkout()
    source, uplink = harness.find_model(options.model, options.work), Throttle()
    with (
        tempfile.TemporaryDirectory(dir=options.work) as folder,
        running_s3(Path(folder)) as s3,
        throttled_proxy(s3.url, uplink) as s3_url,
        running_hub() as hub,
    ):
        hub.add(REPO, source)
        s3.client.put_object(
            Bucket=s3.bucket, Key="warm", Body=bytes(1 << 20)
        )  # its first write takes seconds
        env = {**s3.env, "AWS_ENDPOINT_URL": s3_url, "HF_ENDPOINT": hub.url, "HF_TOKEN": hub.token}
        print(
            f"{harness.describe_machine()}; {source.name}, {options.profile}; medians of {options.runs} runs"
        )
        print("| down/up, MB/s | download | quantize | upload | hub to S3 | against the slowest leg |")
        for rates in options.rates:
            hub.throttle.bytes_per_second, uplink.bytes_per_second = (
                float(r) * 1e6 for r in rates.split("/")
            )
            rounds, wholes = zip(
                *(one_round(source, hub, s3, env, options) for _ in range(options.runs)), strict=True
            )
            legs, whole = (
                [statistics.median(r[leg] for r in rounds) for leg in rounds[0]],
                harness.median(wholes),
            )
            cells = [rates, *(f"{leg:.2f} s" for leg in legs), str(whole), f"{whole.seconds / max(legs):.2f}"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
