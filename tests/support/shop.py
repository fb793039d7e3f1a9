"""A small project with a router and two workers, whose specs share no word with `CRASH`."""

from tests.support.sandboxed import write

CRASH = "The checkout page crashes when the basket is empty"
VAGUE = "Customers wait too long"
SPECS = {
    "Router": "role: router",
    "Ui": "role: worker\ndomain: frontend\nrouting: {keywords: [form], paths: [web/**]}",
    "Api": "role: worker\ndomain: backend\nrouting: {keywords: [webhook], paths: [server/**]}",
}
FILES = {
    "web/Checkout.tsx": "export default function CheckoutPage() {}\nfunction EmptyBasket() {}\n",
    "web/Login.tsx": "export const LoginButton = () => null\n",
    "server/basket.py": "class Basket:\n    def total(self): ...\n",
    "server/billing.py": "def refund_invoice(): ...\n",
    "README.md": "A shop.\n",
}


def make_shop(folder):
    for name, more in SPECS.items():
        head = f"id: {name.lower()}\nname: {name}\ndescription: Does the {name} part\n"
        write(folder / f".agent-teams/agents/{name.lower()}.yml", head + more)
    for path, text in FILES.items():
        write(folder / path, text)
    return folder
