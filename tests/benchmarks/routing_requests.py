"""A team, and 60 model-labelled requests to it. A label is every agent that should get one."""

from buzz_core.personas.model import Glob, Persona


def worker(id_, domain, intents, topics, expertise, globs, **more):
    return Persona(
        id=id_,
        name=id_,
        role="worker",
        domain=domain,
        intents=intents.split(),
        topics=topics.split(", "),
        expertise=expertise.split(", "),
        path_globs=[Glob(*each.split("::")) for each in globs.split()],
        **more,
    )


# The intents are in Agent Teams' own vocabulary, since its formula detects no others.
TEAM = [
    worker(
        "ui",
        "frontend",
        "component_creation ui_styling state_management",
        "button, form, modal, layout, dark mode",
        "React, accessibility",
        "web/**::high",
        excludes=["web/dist/**"],
    ),
    worker(
        "api",
        "backend",
        "api_design bug_fix",
        "webhook, authentication, rate limit, pagination",
        "FastAPI, Python",
        "server/**",
    ),
    worker(
        "db",
        "data",
        "db_migration",
        "index, query, backup, foreign key",
        "PostgreSQL",
        "server/migrations/**::high **/*.sql::high",
    ),
    worker(
        "qa",
        "testing",
        "testing",
        "coverage, flaky, fixture, regression",
        "pytest, Playwright",
        "tests/**::high",
    ),
    worker(
        "ops",
        "devops",
        "deploy",
        "pipeline, container, rollback, alert, CI",
        "Docker, Kubernetes, Terraform",
        ".github/**::high Dockerfile::high infra/**",
    ),
    worker(
        "writer",
        "docs",
        "documentation",
        "changelog, tutorial, release notes, guide",
        "Markdown",
        "docs/**::high **/*.md",
    ),
    worker(
        "guard",
        "security",
        "audit",
        "vulnerability, secret, injection, CVE",
        "OWASP, threat model",
        "server/auth/**::low",
    ),
]

_LABELLED = """
ui | Add a React component for the order summary
ui | The checkout button is misaligned on phones
ui | We need dark mode
ui | Make the modals close on Escape
ui | Tidy web/cart/Total.tsx
ui | The CSS for the header breaks in Safari
ui | Screen readers skip the menu; check its accessibility
ui | Move the basket into the Redux store
ui | The page jumps around while it loads
api | Add an endpoint that lists refunds
api | Stripe webhooks arrive twice and we charge twice
api | Put a rate limit on login
api | server/orders.py returns 500 for an empty basket
api | Pagination repeats the last item
api | Expose prices through GraphQL
api | Fix the REST controller for invoices
api | Partners get a 404 when they call us
db | Write a migration that adds a currency column
db | The monthly report query takes 40 seconds
db | Add an index on customer email
db | Look at server/migrations/0042_refunds.py
db | Can we restore last night's backup?
db | Upgrade PostgreSQL to 18
db | reports/revenue.sql counts refunds twice
db | Some orders have no customer; add a foreign key
qa | Write tests for the discount rules
qa | The login test is flaky
qa | Coverage fell to 61%
qa | tests/e2e/pay.spec.ts times out
qa | Share the fixtures between suites
qa | Port the smoke checks to Playwright
qa | Make sure that this never comes back unnoticed
ops | Deploy to staging
ops | CI has been red since Monday
ops | Shrink the Docker image
ops | Roll back the latest release
ops | .github/workflows/ci.yml runs twice on each push
ops | Terraform wants to recreate the load balancer
ops | We got 40 alerts last night, and none was real
writer | Update the README
writer | Draft the release notes for 2.4
writer | docs/setup.md is out of date
writer | Write a tutorial for new merchants
writer | Add yesterday's work to the CHANGELOG
guard | Audit the password reset
guard | Are we affected by this CVE?
guard | Someone committed a secret
guard | Is the search box open to injection?
api ui | Add a refund endpoint, and a form that calls it
db api | Add a currency column and return it from the API
ui qa | Build the coupon modal and cover it with Playwright tests
ops writer | Deploy 2.4 and write the changelog
api writer | Change server/webhooks.py and docs/webhooks.md to match
db ops guard | Audit who can read backups, and move them to Kubernetes
 | What is for lunch?
 | Thanks, that was the latest and greatest
 | Book a restaurant for Friday
 | Write me a poem
 | Who won the contest?
 | What is web/dist/app.js?
"""
REQUESTS = [
    (text.strip(), set(label.split()))
    for label, _, text in (line.partition("|") for line in _LABELLED.strip().splitlines())
]
