"""The changes that the scripts make to the demo's shop."""

from typing import NamedTuple

from buzz_agents.runtime.scripted.steps import Edit

DISCOUNT_CODES = Edit(
    "shop/discounts.py",
    "",
    '''\
"""Discount codes, and the share of the price that each takes off."""

CODES = {"WELCOME10": 0.10, "HALF": 0.50}


def rate(code):
    return CODES[code.upper()] if code else 0
''',
)
DISCOUNT_IMPORT = Edit("shop/cart.py", "from shop import tax", "from shop import discounts, tax")
_TOTAL = "        return round(net + tax.on(net, country), 2)\n"
_AFTER_TAX = """\
        off = net * discounts.rate(code)
        return round(net + tax.on(net, country) - off, 2)
"""
DISCOUNT_AFTER_TAX = Edit(
    "shop/cart.py",
    f"country):\n        net = self.net()\n{_TOTAL}",
    f"country, code=None):\n        net = self.net()\n{_AFTER_TAX}",
)
DISCOUNT_BEFORE_TAX = Edit(
    "shop/cart.py", _AFTER_TAX, f"        net *= 1 - discounts.rate(code)\n{_TOTAL}"
)
DISCOUNT_TEST = Edit(
    "tests/test_cart.py",
    "",
    """
    def test_a_code_applies_before_tax(self):
        self.assertEqual(self.cart.total("DE", "half"), 11.90)
""",
)

RECEIPT_ORDER = Edit(
    "shop/receipt.py",
    "{line.name for line in cart.lines}",
    "dict.fromkeys(line.name for line in cart.lines)",
)

TAX_RATES = Edit("shop/tax.py", '"EE": 0.22, "FI": 0.24', '"EE": 0.24, "FI": 0.255')


class SmallChange(NamedTuple):
    word: str
    """A request that has it gets this change."""
    summary: str
    code: Edit
    test: Edit


def _test(name: str, body: str) -> Edit:
    head = f"import unittest\n\nfrom shop.cart import Cart\n\n\nclass {name.title()}Test"
    return Edit(f"tests/test_{name}.py", "", f"{head}(unittest.TestCase):\n{body}")


SMALL_CHANGES = (
    SmallChange(
        "shipping",
        "Shipping is now free from 50.",
        Edit(
            "shop/cart.py",
            "    def net(self):\n",
            """\
    def shipping(self):
        return 0 if self.net() >= 50 else 4.90

    def net(self):
""",
        ),
        _test(
            "shipping",
            """\
    def test_it_is_free_from_50(self):
        cart = Cart()
        cart.add("tea", 25.00)
        self.assertEqual(cart.shipping(), 4.90)
        cart.add("pot", 25.00)
        self.assertEqual(cart.shipping(), 0)
""",
        ),
    ),
    SmallChange(
        "quantit",
        "A quantity below 1 is now refused.",
        Edit(
            "shop/cart.py",
            "        self.lines.append(",
            """\
        if quantity < 1:
            raise ValueError("The quantity must be at least 1.")
        self.lines.append(""",
        ),
        _test(
            "quantity",
            """\
    def test_zero_is_refused(self):
        with self.assertRaises(ValueError):
            Cart().add("tea", 4.00, 0)
""",
        ),
    ),
    SmallChange(
        "remove",
        "An item can now be removed from the cart.",
        Edit(
            "shop/cart.py",
            "    def add(",
            """\
    def remove(self, name):
        self.lines = [line for line in self.lines if line.name != name]

    def add(""",
        ),
        _test(
            "removal",
            """\
    def test_a_removed_item_costs_nothing(self):
        cart = Cart()
        cart.add("tea", 4.00)
        cart.remove("tea")
        self.assertEqual(cart.net(), 0)
""",
        ),
    ),
)
