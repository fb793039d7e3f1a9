import random

import pytest
from wcmatch import glob

from buzz_core.errors import InvalidInput
from buzz_core.personas import delegation
from buzz_core.personas.model import Glob, Persona
from buzz_core.personas.routing.router import Router
from buzz_core.personas.routing.team import within_reach


def agent(id_, domain="general", role="worker", globs=(), **fields):
    path_globs = [Glob(*each.split("::")) for each in globs]
    return Persona(id=id_, name=id_, role=role, domain=domain, path_globs=path_globs, **fields)


def to(team, text, *files):
    return [handoff.to.id for handoff in Router(team).route(text, files).handoffs]


def scores(team, text, *files):
    return {fit.persona.id: fit.score for fit in Router(team).route(text, files).ranking}


UI = agent("ui", "frontend", topics=["button", "dark mode"], intents=["fix"], globs=["web/**"])
API = agent("api", "backend", topics=["webhook"], intents=["fix", "api_design"], globs=["*.py"])


@pytest.mark.parametrize(
    ("topic", "text", "fits"),
    [
        ("test", "TESTING it", True),
        ("test", "the latest contest", False),
        ("résumé", "my RESUME", True),
        ("resume", "my re\u0301sume\u0301", True),
        ("Straße", "STRASSE", True),
        ("отчёт", "Нужен ОТЧЕТ", True),
        ("C++", "port it to c++.", True),
        ("C++", "vitamin C", False),
        ("dark mode", "a mode that is dark", True),
        ("dark mode", "it is dark", False),
        ("Next.js", "upgrade next.js", True),
        ("the", "the end", False),
    ],
)
def test_whole_words_match_whatever_their_case_accents_or_ending(topic, text, fits):
    assert to([agent("a", topics=[topic])], text) == ["a"] * fits


def test_each_point_has_a_reason_and_a_word_counts_once():
    a = agent(
        "a",
        "frontend",
        subdomain="forms",
        intents=["review", "ui_styling", "create_component"],
        topics=["form"],
        expertise=["React"],
        globs=["web/**::high"],
    )
    (fit,) = Router([a]).route("Review web/a.ts: frontend forms, form, React component CSS").ranking
    assert fit.why == (
        "Its files (web/**) include web/a.ts. Its topics include “form”. Its domain is frontend. "
        "It knows React. Its intent ui_styling covers “css”. Its intents include “review”. "
        "Its “create_component” has the word “component”."
    )
    assert [reason.points for reason in fit.reasons] == [40, 20, 15, 15, 15, 10, 6]


@pytest.mark.parametrize(
    "text",
    ["see `web/a.ts`.", "(./web/a.ts:12:3)", "Web\\A.ts", "[it](web/a.ts#L3-L9)", "is web/a.ts?"],
)
def test_a_path_is_found_as_people_write_it(text):
    assert scores([agent("a", globs=["web/*.ts"])], text) == {"a": 25}


@pytest.mark.parametrize(
    ("pattern", "path", "fits"),
    [
        ("web/*.ts", "web/deep/a.ts", False),
        ("web/**/*.{ts,tsx}", "web/a.tsx", True),
        ("*.py", "deep/down/a.py", True),
        ("web", "web/a.ts", True),
        ("web/", "web/deep/a.ts", True),
        ("web/**", "website/a.ts", False),
        ("**/*.yml", ".github/ci.yml", True),
        ("Dockerfile", "Dockerfile", True),
        ("**/*.html", "https://example.org/a.html", False),
    ],
)
def test_globs(pattern, path, fits):
    assert to([agent("a", globs=[pattern])], f"look at {path}") == ["a"] * fits


def test_skipping_a_pattern_by_its_fixed_part_never_changes_the_result():
    chance, hits = random.Random(0), 0
    pieces = ["a", "b", "ab", "*", "**", "?b", "[ab]", "{a,b/a}", "a*", "[!a]b"]
    for _ in range(500):
        pattern = "/".join([*chance.choices(pieces, k=chance.randint(1, 2)), "*.x"])
        path = "/".join([*chance.choices(["a", "b", "ab"], k=chance.randint(0, 3)), "f.x"])
        fits = glob.globmatch(path, pattern, flags=glob.GLOBSTAR | glob.BRACE)
        assert to([agent("a", globs=[pattern])], "", path) == ["a"] * fits, (pattern, path)
        hits += fits
    assert hits > 50


def test_priority_decides_a_file_and_an_exclude_bars_it():
    wide = agent("wide", "a", globs=["src/**"], excludes=["src/dist/**"], topics=["button"])
    narrow = agent("narrow", "b", globs=["src/db/**::high", "src/**::low"])
    assert scores([wide, narrow], "", "src/db/x.py") == {"narrow": 40, "wide": 25}
    assert to([wide, narrow], "", "src/db/x.py") == ["narrow"]
    assert scores([wide, narrow], "the button in src/dist/button.js") == {"narrow": 10}
    assert scores([wide], "src/dist/button.js comes from src/b.ts") == {"wide": 25}


def test_one_domain_goes_to_one_agent_and_several_to_several():
    assert to([UI, API], "fix the button") == ["ui"]
    route = Router([UI, API]).route("add a button in web/a.ts that calls the endpoint")
    assert route.verdict == "To ui and api, in parallel."
    forms = agent("forms", "frontend", topics=["form"])
    assert to([UI, forms], "the form's button, in dark mode") == ["ui"]
    assert to([agent("a", topics=["x"]), agent("b", topics=["y"])], "x and y") == ["a", "b"]


def test_it_asks_when_nobody_fits_or_several_fit_alike():
    assert Router([UI, API]).route("lunch?").question.startswith("Nobody fits")
    assert Router([]).route("").question.startswith("Nobody fits")
    route = Router([UI, API]).route("fix it")
    assert route.handoffs == [] and route.verdict.startswith("ui and api fit alike. Which area")


def test_roles_decide_who_receives_it():
    lead = agent("lead", "frontend", "orchestrator")
    others = [agent(role, role=role, topics=["button"]) for role in ("router", "aggregator")]
    forms = agent("forms", "frontend", topics=["form"])
    assert list(scores([*others, UI], "button")) == ["ui"]
    assert to([lead, UI, forms], "the button") == ["ui"]
    assert Router([lead, UI, forms]).route("the form's button").verdict == "To lead (for ui)."
    for fields, wanted in (
        ({"receives_from": ["lead"]}, "lead"),
        ({"receives_from": ["orchestrator"]}, "lead"),
        ({"receives_from": ["absent"]}, "w"),
        ({"receives_from": ["lead", "router"]}, "w"),
        ({"receives_from": ["lead"], "engram_mode": "autonomous"}, "w"),
    ):
        assert to([lead, agent("w", "frontend", topics=["form"], **fields)], "form") == [wanted]


def test_a_router_reaches_only_those_that_it_delegates_to():
    lead = agent("lead", "frontend", "orchestrator", delegates_to=["ui"])
    team = [lead, UI, API]
    for listed, wanted in (
        ([], ["ui", "api"]),
        (["lead"], ["lead"]),
        (["Orchestrator", "api"], ["lead", "api"]),
        (["worker"], ["ui", "api"]),
        (["api"], ["api"]),
    ):
        allowed = delegation.allowed(agent("desk", role="router", delegates_to=listed), team)
        assert to(within_reach(team, allowed), "the button and the webhook") == wanted
    alone = agent("lead", role="orchestrator", delegates_to=["worker"])
    assert delegation.allowed(alone, [alone]) == ()
    assert delegation.allowed(agent("w", permissions={"can_delegate": False}), team) == ("nobody",)


def test_what_is_past_a_limit_is_refused():
    with pytest.raises(InvalidInput, match="at most 65,536 characters"):
        to([UI], "a " * 40_000)
    with pytest.raises(InvalidInput, match=r"bomb: .* too many patterns"):
        to([agent("bomb", globs=["{a,b}" * 30])], "a/b")
