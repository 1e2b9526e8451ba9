"""A bank: tellers move money at the same time, and an auditor never sees half of a transfer."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import tupled
from tupled.testing import Server

OWNERS = ["ada", "bob", "cy", "dee", "eve"]
OPENING_BALANCE = 100


class Overdrawn(Exception):
    pass


def transfer(space: tupled.Space, payer: str, payee: str, amount: int) -> None:
    """Commits both balances and the ledger's line together, or none of them."""
    while True:
        # A conflict means that another teller changed one of the accounts first, so start again.
        with suppress(tupled.Conflict):
            with space.transaction(mode="optimistic") as txn:
                for owner, change in (payee, amount), (payer, -amount):
                    account = txn.read("account", key=owner)
                    if account.data["balance"] + change < 0:
                        raise Overdrawn  # Leaving by an exception aborts, so the payee's credit is undone.
                    txn.update(account.id, {"balance": account.data["balance"] + change})
                txn.write("ledger", {"payer": payer, "payee": payee, "amount": amount})
            return


def teller(space: tupled.Space, seed: int) -> int:
    dice, made = random.Random(seed), 0
    for _ in range(25):
        payer, payee = dice.sample(OWNERS, 2)
        with suppress(Overdrawn):
            transfer(space, payer, payee, dice.randint(1, 80))
            made += 1
    return made


def audit(space: tupled.Space) -> dict[str, int]:
    """One `read` sees all the accounts at one instant."""
    accounts = space.read("account", limit=len(OWNERS))
    balances = {account.data["owner"]: account.data["balance"] for account in accounts}
    assert sum(balances.values()) == OPENING_BALANCE * len(OWNERS), f"the books are off: {balances}"
    return balances


def main(space: tupled.Space) -> None:
    # The space itself refuses a negative balance, whatever a faulty teller might try.
    space.write("sys.type", {"pattern": {"balance": {"$gte": 0}}}, key="account")
    for owner in OWNERS:
        space.write("account", {"owner": owner, "balance": OPENING_BALANCE}, key=owner)

    with ThreadPoolExecutor() as threads:
        tellers = [threads.submit(teller, space, seed) for seed in range(4)]
        audits = 0
        while not all(teller.done() for teller in tellers):
            audit(space)
            audits += 1
            time.sleep(0.01)
    made = sum(teller.result() for teller in tellers)
    print(f"4 tellers made {made} transfers, and {audits} audits meanwhile found the books balanced")

    ledger = space.list("ledger")
    replayed = dict.fromkeys(OWNERS, OPENING_BALANCE)
    for line in ledger:
        replayed[line.data["payer"]] -= line.data["amount"]
        replayed[line.data["payee"]] += line.data["amount"]
    assert len(ledger) == made
    assert audit(space) == replayed
    print(f"OK: the ledger explains every balance: {replayed}")


if __name__ == "__main__":
    with Server() as server, tupled.connect(server.url) as space:
        main(space)
