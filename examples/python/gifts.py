"""Appends each of the built-in game's gifts to a ledger, once, through restarts of either side.

Set up as for tour.py, and then:

    python gifts.py 127.0.0.1:7400 ledger.txt
"""

import argparse
import sys
import time
from typing import BinaryIO

import grpc

from marchland.v1 import events_pb2, events_pb2_grpc
from tour import connect

# A coordinator that is stopping cancels its streams.
PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED)


def last_offset(ledger: BinaryIO) -> int | None:
    """The offset is stored with what it stands for, so the two cannot disagree. A torn line is dropped."""
    ledger.seek(0)
    lines = [line for line in ledger if line.endswith(b"\n")]
    ledger.truncate(sum(map(len, lines)))
    return int(lines[-1].split()[0]) if lines else None


def follow(channel: grpc.Channel, ledger: BinaryIO, kind: str) -> None:
    events = events_pb2_grpc.EventServiceStub(channel)
    request = events_pb2.WatchEventsRequest(kinds=[kind])
    if (offset := last_offset(ledger)) is not None:
        request.after_offset = offset
    while True:
        try:
            for response in events.WatchEvents(request):
                ledger.writelines(f"{event.offset} {event.json}\n".encode() for event in response.events)
                ledger.flush()
                request.after_offset = response.offset
        except grpc.RpcError as error:
            if error.code() not in PASSING:
                sys.exit(f"{error.code().name}: {error.details()}")
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Keeps a ledger of the built-in game's gifts.")
    parser.add_argument("address")
    parser.add_argument("ledger")
    args = parser.parse_args()
    with connect(args.address) as channel, open(args.ledger, "a+b") as ledger:
        follow(channel, ledger, "gift")


if __name__ == "__main__":
    main()
