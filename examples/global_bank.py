"""The global bank: accounts scattered over linked banks, and tellers who each know only their own.

Servers are killed and links are cut throughout. The banks stand in a line, then in a ring, and then one joins while
another leaves. After each stage every account exists once, and the ledgers explain every balance.
"""

import os
import random
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress

import tupled
from tupled.testing import Server

OWNERS = [f"owner{number}" for number in range(12)]
OPENING_BALANCE = 100
PATIENCE = 60


class Wire:
    """Carries a link's connections, so that they can be cut."""

    def __init__(self, port: int) -> None:
        self.is_cut = False
        self._ends: list[socket.socket] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"tupled://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def cut(self) -> None:
        self.is_cut = True
        while self._ends:
            with suppress(OSError):
                self._ends.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self, port: int) -> None:
        while True:
            near, _ = self._listener.accept()
            try:
                far = socket.create_connection(("127.0.0.1", port))
            except OSError:
                near.close()
                continue
            self._ends += [near, far]
            for ends in (near, far), (far, near):
                threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.is_cut and (data := source.recv(65536)):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def transfer(space: tupled.Space, payer: str, payee: str, amount: int) -> bool:
    """Both accounts move to this bank, wherever they are, and one local transaction does the rest."""
    with space.transaction(lease="5s") as txn:
        accounts = {}
        # Taking them in one order keeps two tellers from each holding what the other needs.
        for owner in sorted([payer, payee]):
            account = txn.take("account", key=owner, scope="all", wait="300ms")
            if account is None:
                break
            accounts[owner] = account.data["balance"]
        can_pay = len(accounts) == 2 and accounts[payer] >= amount
        if can_pay:
            accounts[payer] -= amount
            accounts[payee] += amount
            txn.write("ledger", {"payer": payer, "payee": payee, "amount": amount})
        for owner, balance in accounts.items():
            txn.write("account", {"balance": balance}, key=owner)
    return can_pay


class World:
    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.dice = random.Random(1)
        self.servers: dict[str, Server] = {}
        self.spaces: dict[str, tupled.Space] = {}
        self.wires: list[Wire] = []
        self.tellers: dict[str, Future[None]] = {}
        self.open: set[str] = set()
        self.transfers = 0

    def open_bank(self, name: str) -> None:
        self.servers[name] = self.stack.enter_context(Server(durable=True))
        self.spaces[name] = self.stack.enter_context(tupled.connect(self.servers[name].url))

    def link(self, name: str, other: str) -> None:
        self.wires.append(Wire(self.servers[other].port))
        self.spaces[name].write("sys.link", {"url": self.wires[-1].url}, key=other)

    def leave(self, name: str, heir: str) -> None:
        self.open.remove(name)
        self.tellers[name].result()
        command = [
            os.environ.get("TUPLED_BIN", "tupled"),
            "link",
            "leave",
            "--to",
            heir,
            "--url",
            self.servers[name].url,
        ]
        until(f"{name} to leave", lambda: subprocess.run(command, capture_output=True).returncode == 0)
        assert self.spaces[name].count("*") == 0

    def teller(self, name: str) -> None:
        dice = random.Random(name)
        while name in self.open:
            payer, payee = dice.sample(OWNERS, 2)
            # A crash ends the transaction, and puts back what it took.
            with suppress(tupled.Lost, tupled.Conflict, tupled.TryAgain, tupled.InDoubt):
                if transfer(self.spaces[name], payer, payee, dice.randint(1, 60)):
                    self.transfers += 1

    def make_trouble(self) -> None:
        """Kills every server once and cuts every link once, with transfers going on in between."""
        victims: list[Server | Wire] = [*self.servers.values(), *self.wires]
        for victim in self.dice.sample(victims, len(victims)):
            goal = self.transfers + 5
            until("transfers", lambda goal=goal: self.transfers >= goal)  # type: ignore[misc]
            if isinstance(victim, Server):
                victim.restart()
            else:
                victim.cut()
                time.sleep(0.2)
                victim.is_cut = False

    def stage(self, title: str, *events: Callable[[], None]) -> None:
        self.open, before = set(self.spaces), self.transfers
        with ThreadPoolExecutor(len(self.spaces)) as threads:
            self.tellers = {name: threads.submit(self.teller, name) for name in self.spaces}
            try:
                for event in events:
                    event()
            finally:
                self.open.clear()
        for teller in self.tellers.values():
            teller.result()
        self.audit()
        print(f"{title}: {self.transfers - before} transfers, and the books balance")

    def audit(self) -> None:
        banks = self.spaces.values()
        until("entries to arrive", lambda: all(bank.count("*", state="moving") == 0 for bank in banks))
        accounts = [account for bank in banks for account in bank.list("account")]
        assert sorted(str(account.key) for account in accounts) == sorted(OWNERS), accounts
        replayed = dict.fromkeys(OWNERS, OPENING_BALANCE)
        for line in (line for bank in banks for line in bank.list("ledger")):
            replayed[line.data["payer"]] -= line.data["amount"]
            replayed[line.data["payee"]] += line.data["amount"]
        assert {account.key: account.data["balance"] for account in accounts} == replayed
        until("one bank to see every account", lambda: self.spaces["a"].count("account", scope="all") == len(OWNERS))


def until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


def main(world: World) -> None:
    for name in "abc":
        world.open_bank(name)
    for number, owner in enumerate(OWNERS):
        world.spaces["abc"[number % 3]].write("account", {"balance": OPENING_BALANCE}, key=owner)

    world.link("a", "b")
    world.link("b", "c")
    world.stage("In a line", world.make_trouble)
    world.link("c", "a")
    world.stage("In a ring", world.make_trouble)

    def trouble_while_b_leaves() -> None:
        with ThreadPoolExecutor(1) as thread:
            trouble = thread.submit(world.make_trouble)
            world.leave("b", "c")
            trouble.result()

    world.open_bank("d")
    world.stage("As d joins and b leaves", lambda: world.link("d", "c"), trouble_while_b_leaves)
    print(f"OK: each of the {len(OWNERS)} accounts exists once, and not a cent was lost or gained")


if __name__ == "__main__":
    with ExitStack() as stack:
        main(World(stack))
