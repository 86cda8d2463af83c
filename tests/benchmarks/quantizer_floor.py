"""The floor: read a checkpoint, and hash and write as many bytes as its artifact has, with no arithmetic.

quantizer_floor.py SOURCE DEST BYTES

Reading, hashing and writing each have a thread, and no byte is copied between them.
"""

import hashlib
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PIECE_BYTES = 2 << 20
IN_FLIGHT = 4


def main(source, destination, size):
    files = sorted(Path(source).glob("*.safetensors"))
    total, done, written = sum(path.stat().st_size for path in files), 0, 0
    Path(destination).mkdir()
    digest, pieces = (
        hashlib.sha256(),
        deque((memoryview(bytearray(PIECE_BYTES)), ()) for _ in range(IN_FLIGHT)),
    )
    with (
        Path(destination, "bytes").open("wb") as output,
        ThreadPoolExecutor(1) as hasher,
        ThreadPoolExecutor(1) as writer,
    ):
        for path in files:
            with path.open("rb", buffering=0) as file:
                while True:
                    piece, users = pieces[0]
                    for user in users:
                        user.result()
                    if not (count := file.readinto(piece)):
                        break
                    done += count
                    part = piece[: done * int(size) // total - written]
                    written += len(part)
                    pieces.popleft()
                    pieces.append(
                        (piece, (hasher.submit(digest.update, part), writer.submit(output.write, part)))
                    )
    print(written, digest.hexdigest())


if __name__ == "__main__":
    main(*sys.argv[1:])
