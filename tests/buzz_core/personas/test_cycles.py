"""Delegation in a circle is refused wherever specs come in, with its file and line."""

import shutil

import pytest

from buzz_core.errors import InvalidInput
from buzz_core.personas import editing, files
from buzz_core.personas.routing import team
from tests.buzz_core.personas.sync_example import Site
from tests.support.samples import sample_path

HEAD = "id: {0}\nname: {0}\ndescription: Works\nrole: worker\n"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "project")


def text_of(id_, *to):
    return HEAD.format(id_) + "handoffs:\n  delegates_to:\n" + "".join(f"  - {x}\n" for x in to)


def gives(site, id_, *to):
    return site.own(f"agents/{id_}.yml", text_of(id_, *to))


def problems(site):
    return [str(each).removeprefix(".agent-teams/") for each in site.load().problems]


def test_each_cycle_is_reported_once_at_the_line_that_closes_it(site):
    for id_, *to in ("ab", "bc", "cxa", "dad"):
        gives(site, id_, *to)
    words = "handoffs.delegates_to: Delegation goes in a circle:"
    assert sorted(problems(site)) == [
        f"agents/c.yml:8: {words} c → a → b → c. Take one step out.",
        f"agents/d.yml:8: {words} d → d. Take one step out.",
    ]


@pytest.mark.parametrize(
    "take_in",
    [
        lambda site: site.plan(),
        lambda site: files.read(site.root),
        lambda site: files.read(site.root / ".agent-teams/agents/b.yml"),
        lambda site: team.read(site.root),
    ],
    ids=["sync", "the project", "one of its specs", "a router"],
)
def test_sync_and_reading_refuse_a_cycle(site, take_in):
    gives(site, "a", "B")
    gives(site, "b", "a")
    with pytest.raises(InvalidInput, match=r"agents/b.yml:7: .*b → a → b"):
        take_in(site)


def test_a_diamond_and_the_way_back_are_no_cycle(site):
    for id_, *to in ("abc", "bd", "cd"):
        gives(site, id_, *to)
    site.spec("d", handoffs={"receives_from": ["b", "c"], "escalates_to": ["a"]})
    assert problems(site) == []


def test_the_sample_team_has_none(site):
    shutil.copytree(sample_path("agent-teams/agents"), site.root / ".agent-teams/agents")
    assert problems(site) == [] and len(files.read(site.root).personas) == 4


@pytest.mark.parametrize("file", ["teams/web.yml", "project.profile.yml"])
def test_an_override_that_closes_it_is_blamed_even_in_a_team_not_in_use(site, file):
    gives(site, "a", "b")
    gives(site, "b")
    site.own("teams/other.yml", "id: other\nname: Other\n")
    site.own(file, "id: web\nname: Web\noverrides:\n  b:\n    handoffs: {delegates_to: [a]}\n")
    (problem,) = problems(site)
    assert problem.startswith(f"{file}:5: overrides.b.handoffs.delegates_to: ")
    assert "b → a → b" in problem


def test_two_teams_may_delegate_in_opposite_ways(site):
    for id_, other in ("ab", "ba"):
        gives(site, id_)
        overrides = {id_: {"handoffs": {"delegates_to": [other]}}}
        site.own(f"teams/{id_}.yml", {"id": id_, "name": id_, "overrides": overrides})
    assert problems(site) == []


def test_a_lone_spec_in_the_oldest_form_may_not_name_itself(site):
    old = "_metadata:\n  delegation:\n    allowed_subagents: [a]\n"
    with pytest.raises(InvalidInput, match=r"a.yml:7: _metadata.*allowed_subagents: .*a → a"):
        files.read(site.write("a.yml", HEAD.format("a") + old))


def test_an_import_that_would_close_one_writes_nothing(site):
    gives(site, "a", "b")
    bundle, before = files.read(site.write("b.yml", text_of("b", "a"))), site.snapshot()
    with pytest.raises(InvalidInput, match=r"agents/a.yml:7: .*a → b → a"):
        editing.add_bundle(site.load(), bundle)
    assert site.snapshot() == before


def test_the_error_for_a_long_cycle_keeps_its_remedy(site):
    for number in range(200):
        gives(site, f"n{number:03}", f"n{(number + 1) % 200:03}")
    (problem,) = problems(site)
    assert problem.endswith("n002 → … → n196 → n197 → n198 → n199. Take one step out.")
