"""Asks who owns a chunk, teleports a new cart to X Z, and watches its region appear.

    pip install -r requirements.txt
    python -m grpc_tools.protoc -I ../../proto --python_out=. --grpc_python_out=. \
        ../../proto/marchland/v1/*.proto
    python tour.py 127.0.0.1:7400 20000 -20000

For a secured cluster, set MARCHLAND_TLS_CA and MARCHLAND_API_KEY_FILE (a write key).
"""

import argparse
import os
import sys
import uuid
from pathlib import Path

import grpc

from marchland.v1 import ownership_pb2, ownership_pb2_grpc, types_pb2, world_pb2, world_pb2_grpc

TIMEOUT_SECONDS = 30


def connect(address: str) -> grpc.Channel:
    if "MARCHLAND_TLS_CA" not in os.environ:
        return grpc.insecure_channel(address)
    credentials = grpc.ssl_channel_credentials(Path(os.environ["MARCHLAND_TLS_CA"]).read_bytes())
    if "MARCHLAND_API_KEY_FILE" in os.environ:
        key = Path(os.environ["MARCHLAND_API_KEY_FILE"]).read_text().strip()
        credentials = grpc.composite_channel_credentials(credentials, grpc.access_token_call_credentials(key))
    return grpc.secure_channel(address, credentials)


def tour(channel: grpc.Channel, x: float, z: float) -> None:
    ownership = ownership_pb2_grpc.OwnershipServiceStub(channel)
    world = world_pb2_grpc.WorldServiceStub(channel)

    query = ownership_pb2.GetOwnerRequest(chunk=types_pb2.ChunkPos(x=0, z=0))
    owner = ownership.GetOwner(query, timeout=TIMEOUT_SECONDS)
    if owner.HasField("region"):
        print(f"chunk 0, 0 is in region {owner.region.id} on node {owner.region.node}")
    else:
        print("chunk 0, 0 is cold")

    # A watch is a snapshot, a mark, and then every change.
    watch = ownership.WatchRegions(ownership_pb2.WatchRegionsRequest(), timeout=TIMEOUT_SECONDS)
    seen: set[int] = set()
    for event in watch:
        if event.HasField("synced"):
            break
        seen.update(region.id for region in event.snapshot.regions)
    print(f"regions in the snapshot: {len(seen)}")

    # A write that is repeated with the same request_id takes effect once.
    spawn = world_pb2.SpawnEntityRequest(
        class_name="cart", location=types_pb2.Location(y=64), load_radius=1, request_id=str(uuid.uuid4())
    )
    cart = world.SpawnEntity(spawn, timeout=TIMEOUT_SECONDS).entity
    teleport = world_pb2.TeleportEntityRequest(
        id=cart.id, destination=types_pb2.Location(x=x, y=64, z=z), request_id=str(uuid.uuid4())
    )
    arrival = world.TeleportEntity(teleport, timeout=TIMEOUT_SECONDS)
    cart = arrival.entity
    print(f"cart {cart.id} is in region {cart.region_id} on node {cart.node}, trace {arrival.trace_id}")

    while cart.region_id not in seen:
        event = next(watch)
        cause = ownership_pb2.ChangeCause.Name(event.change.cause)
        # A watcher that falls far behind gets a new snapshot in place of changes.
        for region in [*event.change.upserted, *event.snapshot.regions]:
            print(f"{cause}: region {region.id} on node {region.node}")
            seen.add(region.id)
    watch.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(description="A tour of Marchland's API.")
    parser.add_argument("address")
    parser.add_argument("x", type=float)
    parser.add_argument("z", type=float)
    args = parser.parse_args()
    with connect(args.address) as channel:
        try:
            tour(channel, args.x, args.z)
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()
