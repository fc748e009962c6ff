"""The backend of examples/wilds. It hears of each purchase once, through restarts of either side.

Set up as for tour.py, and then:

    python purchases.py 127.0.0.1:7400 purchases.txt
"""

import argparse

from gifts import follow
from tour import connect


def main() -> None:
    parser = argparse.ArgumentParser(description="Keeps a ledger of the purchases in Wilds.")
    parser.add_argument("address")
    parser.add_argument("ledger")
    args = parser.parse_args()
    with connect(args.address) as channel, open(args.ledger, "a+b") as ledger:
        follow(channel, ledger, "purchase")


if __name__ == "__main__":
    main()
