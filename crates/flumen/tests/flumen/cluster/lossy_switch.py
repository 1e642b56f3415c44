"""An Ethernet switch that delays frames and loses some, for the test of three hosts.

Usage: lossy_switch.py DELAY_MS LOSS PORT...

Each port is a TAP device of that name, which the test then moves into a host's namespace. The
kernel's own `netem` is not used, because many kernels for containers are built without it.
"""

import collections
import contextlib
import fcntl
import os
import random
import select
import struct
import sys
import time

TUNSETIFF = 0x400454CA
IFF_TAP = 0x0002
IFF_NO_PI = 0x1000


def open_port(name: str) -> int:
    port = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(port, TUNSETIFF, struct.pack("16sH", name.encode(), IFF_TAP | IFF_NO_PI))
    return port


def main() -> None:
    delay = float(sys.argv[1]) / 1000
    loss = float(sys.argv[2])
    ports = [open_port(name) for name in sys.argv[3:]]
    print("ready", file=sys.stderr, flush=True)

    dice = random.Random(1)
    port_of: dict[bytes, int] = {}
    in_flight: collections.deque[tuple[float, int, bytes]] = collections.deque()
    while True:
        wait = max(0, in_flight[0][0] - time.monotonic()) if in_flight else None
        for source in select.select(ports, [], [], wait)[0]:
            frame = os.read(source, 65536)
            port_of[frame[6:12]] = source
            if dice.random() < loss:
                print("lost a frame", file=sys.stderr, flush=True)
                continue
            known = port_of.get(frame[:6])
            for target in [known] if known else set(ports) - {source}:
                in_flight.append((time.monotonic() + delay, target, frame))
        while in_flight and in_flight[0][0] <= time.monotonic():
            _, target, frame = in_flight.popleft()
            # A port whose link is down takes no frames.
            with contextlib.suppress(OSError):
                os.write(target, frame)


if __name__ == "__main__":
    main()
