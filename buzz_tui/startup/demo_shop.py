"""The demo's project. The edits in `buzz_agents.runtime.scripted` are written for these files."""

from pathlib import Path

from buzz_agents.checkouts.git import Git
from buzz_core.errors import BuzzError
from buzz_core.local.files import writing

_FILES = {
    ".buzz.toml": '[checks]\ntests = "python3 -m unittest tests.test_cart"\n',
    ".gitignore": "__pycache__/\n",
    "README.md": "# Shop\n\nA cart, with tax and receipts. To test it: `python3 -m unittest`\n",
    "shop/__init__.py": "",
    "shop/cart.py": '''\
"""What a customer is about to buy."""

from collections import namedtuple

from shop import tax

Line = namedtuple("Line", "name price quantity")


class Cart:
    def __init__(self):
        self.lines = []

    def add(self, name, price, quantity=1):
        self.lines.append(Line(name, price, quantity))

    def net(self):
        return sum(line.price * line.quantity for line in self.lines)

    def total(self, country):
        net = self.net()
        return round(net + tax.on(net, country), 2)
''',
    "shop/receipt.py": '''\
"""What a customer gets after paying."""


def names(cart):
    """Each name once, in the order in which they were added."""
    return list({line.name for line in cart.lines})
''',
    "shop/tax.py": '''\
"""Value-added tax."""

RATES = {"DE": 0.19, "EE": 0.22, "FI": 0.24}


def on(net, country):
    return net * RATES[country]
''',
    "tests/__init__.py": "",
    "tests/test_cart.py": """\
import unittest

from shop.cart import Cart


class CartTest(unittest.TestCase):
    def setUp(self):
        self.cart = Cart()
        self.cart.add("tea", 4.00, 2)
        self.cart.add("mug", 12.00)

    def test_an_empty_cart_costs_nothing(self):
        self.assertEqual(Cart().total("DE"), 0)

    def test_quantities_count(self):
        self.assertEqual(self.cart.net(), 20.00)

    def test_tax_is_added(self):
        self.assertEqual(self.cart.total("DE"), 23.80)
""",
    "tests/test_receipt.py": """\
import unittest

from shop import receipt
from shop.cart import Cart


class ReceiptTest(unittest.TestCase):
    def test_names_keep_their_order(self):
        cart = Cart()
        for name in ("tea", "mug", "tea"):
            cart.add(name, 4.00)
        self.assertEqual(receipt.names(cart), ["tea", "mug"])
""",
    "repeat.py": '''\
"""Run the tests with one hash seed after another: six, or one a second for SECONDS."""

import os
import subprocess
import sys
import time

seconds = int(sys.argv[1]) if sys.argv[1:] else 0
for seed in range(1, (seconds or 6) + 1):
    run = subprocess.run(
        [sys.executable, "-m", "unittest"],
        env={**os.environ, "PYTHONHASHSEED": str(seed)},
        capture_output=True,
        text=True,
    )
    if run.returncode:
        sys.exit(f"With seed {seed}:\\n{run.stderr}")
    if seconds:
        time.sleep(1 - time.time() % 1)
print(f"With each of {seed} seeds:\\n{run.stderr}")
''',
}
_AUTHOR = ("-c", "user.name=Demo", "-c", "user.email=demo@example.org")


def create(folder: Path) -> bool:
    """Return whether it is a repository, which takes git."""
    with writing(folder):
        for name, text in _FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
    try:
        git = Git(None, folder, {})
        git.run("-c", "init.defaultBranch=main", "init")
    except BuzzError:
        return False
    git.run("add", ".")
    git.run(*_AUTHOR, "commit", "--message=Add a cart, tax and receipts")
    return True
