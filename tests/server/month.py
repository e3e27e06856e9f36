"""A shop that runs kithrec for a month, and keeps its own ledger of what the model should then have."""

import csv
import json
import math
import os
import random
import shutil
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psycopg

import kithrec as kr
from kithrec.cli.app import run
from kithrec.models.internals import state_of
from tests.stores import until

MODEL = "--model", "wmf", "--set", "factors=4", "--set", "epochs=2"
DAYS = 30
DAY = 86_400
GAP = 1200  # Seconds between two visits, which is too long for one to be taken for another.


@dataclass
class Sale:
    id: str
    user: str
    item: str
    quantity: int
    time: int
    post: dict | None  # None for a sale in the store, which is only exported.
    is_for_export: bool
    is_exported: bool = False
    is_erased: bool = False


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def events_of(model):
    state = state_of(model)
    events = state.histories.log.events()
    seconds = events.times.astype("datetime64[s]").astype(int)
    columns = state.users.values[events.users], state.items.values[events.items], events.column("values"), seconds
    return Counter(zip(*(column.tolist() for column in columns), strict=True))


class Ledger:
    """What happened, by the shop's own books. It uses nothing of kithrec."""

    def __init__(self):
        self.sales = []
        self.accounts = {}  # By guest.
        self.erased = set()  # Those who have not come back.

    def owner(self, user):
        while user in self.accounts:
            user = self.accounts[user]
        return user

    def erase(self, user):
        owner = self.owner(user)
        self.erased |= {owner, *(guest for guest in self.accounts if self.owner(guest) == owner)}
        for sale in self.sales:
            sale.is_erased |= self.owner(sale.user) == owner

    def events(self):
        """Count each sale that kithrec was told of. An export's time goes before a post's."""
        return Counter(
            (self.owner(sale.user), sale.item, sale.quantity, sale.time if sale.is_exported else _posted_time(sale))
            for sale in self.sales
            if not sale.is_erased and (sale.is_exported or sale.post)
        )

    def history(self, user):
        totals = Counter()
        for owner, item, quantity, _ in self.events().elements():
            if owner == user:
                totals[item] += quantity
        return totals


def _posted_time(sale):
    return int(datetime.fromisoformat(sale.post["time"]).timestamp()) if "time" in sale.post else None


class Shop:
    """Its methods are what may happen in a day or a night. With `has_ids`, its exports name each sale."""

    def __init__(self, folder, address, launch, seed, has_ids):
        self.ledger = Ledger()
        self.model_file = folder / "model.kith"
        self.exports_folder = folder / "exports"  # The shop's own files, which no erasure touches.
        self.exports_folder.mkdir()
        self._folder = folder
        self._address = address
        self._launch = launch
        self._random = random.Random(seed)
        self._has_ids = has_ids
        self._fit_flags = ["--time", "at", "--value", "quantity", *MODEL, *(["--event-id", "line"] if has_ids else [])]
        self._customers = [f"customer-{number:03}" for number in range(30)]
        self._guests = []
        self._items = [f"item-{number:02}" for number in range(12)]
        self._exports = []
        self._touched = set()  # Users whose history has changed since the server was last asked.
        self._midnight = (int(time.time()) // DAY - DAYS - 10) * DAY
        self._clock = self._midnight
        self._unexported = 0  # The first sale of the next export.

    def open(self):
        """Fit a model to the earlier sales, and serve it."""
        for customer in self._customers * 6:
            self._visit(customer, is_posted=False)
        self._midnight += 5 * DAY
        self._command("fit", self._export(), *self._fit_flags, "-o", self.model_file)
        self._start_server()

    def run_month(self):
        """Go through the days. The server is checked after each happening, and the model and the files each night."""
        by_day = self._dealt(
            {
                self.trade: 90,
                self.guest_visits: 30,
                self.retry: 30,
                self.sign_in: 16,
                self.erase_by_http: 5,
                self.erase_by_command: 4,
                self.come_back: 3,
                self.kill_worker: 2,
                self.kill_server: 2,
            }
        )
        by_night = self._dealt(
            {
                self.rerun: 6,
                self.fit_afresh: 3,
                self.roll_back: 4,
                self.refuse_broken_fit: 2,
                self.refuse_broken_file: 1,
                self.update_from_cut_export: 2,
                self.kill_update: 1,
            }
        )
        for day in range(DAYS):
            self._clock = self._midnight + day * DAY
            for happening in (*by_day[day], *by_night[day], self.nightly_job):
                print(f"Day {day}: {happening.__name__}")  # Shown after a failure, among the commands' notes.
                happening()
                self._check_server()

    def _dealt(self, counts):
        """Return each day's share of the happenings, in a random order."""
        deck = list(Counter(counts).elements())
        days = [[] for _ in range(DAYS)]
        for happening in self._random.sample(deck, len(deck)):
            self._random.choice(days).append(happening)
        return days

    # By day.

    def trade(self):
        self._post(self._visit(self._random.choice(self._present(self._customers)), self._random.random() < 0.8))

    def guest_visits(self):
        """A new guest, or an old one whose browser may still send its ID after they signed in."""
        if self._random.random() < 0.7 or not self._present(self._guests):
            self._guests.append(guest := f"guest-{len(self._guests):03}")
        else:
            guest = self._random.choice(self._present(self._guests))
        self._post(self._visit(guest, is_posted=True))

    def retry(self):
        """A queue delivers old posts again, among them some of erased users."""
        posted = [sale for sale in self.ledger.sales if sale.post]
        # An erased user's post with no time is dated when it comes, so a retry of it is a customer who came back.
        posted = [sale for sale in posted if not sale.is_erased or "time" in sale.post]
        erased = [sale for sale in posted if sale.is_erased]
        self._post([*self._random.sample(posted, min(len(posted), 3)), *erased[-1:]])

    def sign_in(self):
        if not (free := [guest for guest in self._present(self._guests) if guest not in self.ledger.accounts]):
            self.guest_visits()
            return
        guest = self._random.choice(free[-3:])
        account = self._random.choice(self._present(self._customers))
        for _ in range(self._random.choice([1, 2])):
            self._send("POST", "/v1/users/merge", {"from": guest, "into": account})
        self.ledger.accounts[guest] = account
        self._touched.add(account)

    def erase_by_http(self):
        self._send("DELETE", "/v1/users", {"user": self._leaver()})

    def erase_by_command(self):
        self._update("--remove-user", self._leaver())
        self.check_erased()

    def come_back(self):
        """An erased customer buys again, at the real time, since that is what dates an erasure."""
        if gone := sorted(self.ledger.erased.intersection(self._customers)):
            customer = self._random.choice(gone)
            self._customers.remove(customer)  # Their later sales would be dated before the erasure.
            self.ledger.erased.remove(customer)
            self._post([self._sell(customer, self._items[0], math.ceil(time.time()) + 1, lag=1, is_for_export=True)])

    def kill_worker(self):
        worker = self._random.choice(self.server.workers())
        worker.kill()
        until(lambda: worker not in self.server.workers())
        self.server.await_workers()

    def kill_server(self):
        """Kill it with a post under way, which the shop then sends again."""
        sales = self._visit(self._random.choice(self._present(self._customers)), is_posted=True)
        with self.server.connection() as connection:
            _request(connection, "POST", "/v1/events", {"events": [sale.post for sale in sales]})
            time.sleep(self._random.uniform(0, 0.02))  # So that the kill lands anywhere in the write.
            self.server.kill()
        self._start_server()
        self._post(sales)

    # By night.

    def nightly_job(self):
        self._update(self._export())
        self.check_model()
        self.check_erased()

    def rerun(self):
        """Some earlier night's job runs again, on its file or on a browser's copy of that."""
        file = self._random.choice(self._exports)
        self._update(self._random.choice([file, shutil.copy(file, file.with_stem(f"{file.stem} (1)"))]))

    def fit_afresh(self):
        """The old exports overlap, and still have the rows of guests and of erased users."""
        self._command("fit", *self._exports, *self._fit_flags, "--events", self._address, "-o", self.model_file)

    def roll_back(self):
        """A test shop's orders go live with the day's posts, and more happens before that is undone."""
        rows = [["tester", item, 1, iso(self._clock), f"test-{item}"] for item in self._items]
        self._update(self._write("tests.csv", rows))
        until(lambda: self.server.history("tester"))
        self.trade()
        meanwhile = self._random.choice([self.sign_in, self.erase_by_http, self.erase_by_command])
        meanwhile()
        for _ in range(2 if meanwhile == self.erase_by_command else 1):
            self._command("rollback", self.model_file)
        until(lambda: self.server.history("tester") == {})
        self._touched |= {sale.user for sale in self.ledger.sales[-10:]}

    def refuse_broken_fit(self):
        before = self.model_file.read_bytes()
        self._command("fit", self._cut(self._exports[0], 20), *self._fit_flags, "-o", self.model_file, status=2)
        assert self.model_file.read_bytes() == before

    def refuse_broken_file(self):
        """A model of a cut export is moved into place, and the server restarts before anyone notices."""
        broken = self.exports_folder / "broken.kith"
        self._command("fit", self._cut(self._exports[0], 20), *self._fit_flags, "-o", broken)
        broken.replace(self.model_file)
        until(lambda: self.server.metric("model_file_refused"))
        self.kill_server()
        self._touched.update(self._customers)
        self._check_server()
        self._command("rollback", self.model_file)
        until(lambda: not self.server.metric("model_file_refused"))

    def update_from_cut_export(self):
        whole = self._export()
        self._update(self._cut(whole, 3))
        self._update(whole)

    def kill_update(self):
        """Kill the job as it begins to write the model, and run it again."""
        file = self._export()
        job = self._launch("update", self.model_file, file, "--events", self._address, "-o", self.model_file)
        until(lambda: "The model had" in job.log or job.process.poll() is not None)
        before = set(self._folder.iterdir())
        while job.process.poll() is None and not any(path.is_dir() for path in set(self._folder.iterdir()) - before):
            time.sleep(0.001)
        job.kill()
        self._update(file)

    # Checks.

    def check_model(self):
        found = events_of(kr.load(self.model_file))
        expected = self.ledger.events()
        assert found == expected, f"Too many: {found - expected}. Missing: {expected - found}."

    def check_erased(self):
        assert not (found := self.holders_of(self.ledger.erased)), found

    def holders_of(self, users):
        """Return the files and tables that hold any of these IDs, each with one that it holds."""
        contents = {}
        for parent, _, names in os.walk(self._folder):
            for path in (Path(parent, name) for name in names if parent != str(self.exports_folder)):
                with suppress(FileNotFoundError):
                    contents[str(path.relative_to(self._folder))] = path.read_bytes()
        if "://" in self._address:
            with psycopg.connect(self._address) as connection:
                tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
                contents |= {name: repr(connection.execute(f"TABLE {name}").fetchall()).encode() for (name,) in tables}
        return {name: user for name, held in contents.items() for user in users if user.encode() in held}

    def wrong_histories(self, users):
        """Return what the server has, and should have, of those users about whom it is wrong."""
        pairs = {user: (self.server.history(user), self.ledger.history(user)) for user in users}
        return {user: pair for user, pair in pairs.items() if pair[0] != pair[1]}

    def _check_server(self):
        """A worker may lag for a moment, so wait until one is right."""
        wrong = sorted(set(map(self.ledger.owner, self._touched)))
        deadline = time.monotonic() + 60
        while wrong := self.wrong_histories(wrong):
            assert time.monotonic() < deadline, f"{wrong}\n{self.server.log}"
            time.sleep(0.05)
        self._touched.clear()

    # The shop's own machinery.

    def _present(self, users):
        return [user for user in users if user not in self.ledger.erased]

    def _leaver(self):
        """Choose a customer or a guest, most often one who has lately bought, and strike them from the ledger."""
        present = self._present([*self._customers, *self._guests])
        users = [sale.user for sale in self.ledger.sales if sale.user in present and (sale.post or sale.is_exported)]
        self.ledger.erase(user := self._random.choice(users[-15:]))
        self._touched.add(user)
        return user

    def _visit(self, user, is_posted):
        """Record one to three sales at one time. Two may be alike in all but their ID."""
        self._clock += GAP
        lag = self._random.choice([0, self._random.randint(-200, 200)]) if is_posted else None
        is_for_export = not is_posted or self._random.random() < 0.8
        items = self._random.choices(self._random.sample(self._items, 3), k=self._random.randint(1, 3))
        return [self._sell(user, item, self._clock + 7, lag, is_for_export) for item in items]

    def _sell(self, user, item, seconds, lag, is_for_export):
        """Record a sale. It is posted by a clock that is `lag` seconds off the export's, unless that is None."""
        key = f"sale-{len(self.ledger.sales)}"
        quantity = self._random.randint(1, 2)
        post = None
        if lag is not None:
            post = {"id": key, "user": user, "item": item, "value": quantity, "time": iso(seconds + lag)}
            if self._has_ids and is_for_export and self._random.random() < 0.3:
                del post["time"]
        self.ledger.sales.append(sale := Sale(key, user, item, quantity, seconds, post, is_for_export))
        self._touched.add(user)
        return sale

    def _export(self):
        """Write the sales since the last export, and some before. A guest who has signed in is under the account."""
        sales = self.ledger.sales
        start = max(self._unexported - self._random.choice([0, 10, 40]), 0)
        while 0 < start < len(sales) and sales[start - 1].time == sales[start].time:  # It is cut by time.
            start -= 1
        self._unexported = len(sales)
        rows = []
        for sale in sales[start:]:
            if sale.is_for_export:
                sale.is_exported = True
                self._touched.add(sale.user)
                rows.append([self.ledger.owner(sale.user), sale.item, sale.quantity, iso(sale.time), sale.id])
        self._exports.append(self._write(f"orders-{len(self._exports):02}.csv", rows))
        return self._exports[-1]

    def _write(self, name, rows):
        with (path := self.exports_folder / name).open("w", newline="") as file:
            header = ["user", "item", "quantity", "at", "line"]
            csv.writer(file).writerows(row if self._has_ids else row[:-1] for row in (header, *rows))
        return path

    def _cut(self, file, rows):
        (cut := self.exports_folder / "cut.csv").write_text("".join(file.read_text().splitlines(True)[: rows + 1]))
        return cut

    def _command(self, *arguments, status=0):
        assert run(list(map(str, arguments))) == status

    def _update(self, *arguments):
        self._command("update", self.model_file, *arguments, "--events", self._address, "-o", self.model_file)

    def _start_server(self):
        flags = "--port", 0, "--workers", 2, "--events", self._address
        self.server = self._launch("serve", self.model_file, *flags).ready()
        self.server.await_workers()

    def _post(self, sales):
        if posts := [sale.post for sale in sales if sale.post]:
            self._send("POST", "/v1/events", {"events": posts})
            self._touched.update(post["user"] for post in posts)

    def _send(self, method, path, body):
        """Send a request until it is acknowledged, as a client must after a 503."""

        def is_acknowledged():
            with self.server.connection() as connection:
                _request(connection, method, path, body)
                response = connection.getresponse()
                assert response.status in (200, 503), response.read()
                return response.status == 200

        until(is_acknowledged)


def _request(connection, method, path, body):
    connection.request(method, path, json.dumps(body), {"content-type": "application/json"})
