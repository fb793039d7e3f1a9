"""`buzz tasks verify`, in clones with no key and no relay."""

import json
import re
import subprocess

import pytest

from buzz_agents.landing.verifying import verified
from buzz_core.errors import BuzzError, NewerFormat
from buzz_core.nostr import Keys
from buzz_core.protocol.tasks.landings import Destination
from buzz_core.protocol.tasks.receipts import InvalidReceipt, Receipt
from tests.support.landing import ADA, HARNESS, approval_of, edit
from tests.support.programs import run

BEA, CAL = Keys.generate(), Keys.generate()


@pytest.fixture
def verify(monkeypatch):
    def call(folder, *words):
        monkeypatch.chdir(folder)
        return run("buzz", "tasks", "verify", *words)

    return call


def clone(shop, name, *options):
    shop.git("clone", *options, f"file://{shop.root}", f"../{name}")
    return shop.root.parent / name


def stored(shop, commit):
    store = ["git", "hash-object", "-w", "-t", "commit", "--literally", "--stdin"]
    return subprocess.check_output(store, input=commit, cwd=shop.root).decode().strip()


def head_of(shop):
    return subprocess.check_output(["git", "cat-file", "commit", "HEAD"], cwd=shop.root)


async def test_it_demands_signers_and_checks_in_any_clone(shop, verify):
    task = shop.worked(rf"{edit(3)}; mv src lib; printf '\0\1' >blob; chmod +x blob")
    approvals = (approval_of(task, BEA),)
    shop.sh(edit(15))
    shop.commit()
    shop.land(task, approvals=approvals, checks={"tests": True, "lint": False, "docs": None})
    whole, shallow = clone(shop, "whole"), clone(shop, "shallow", "--depth=1")
    signers = ("HEAD", "--landed-by", ADA.npub, "--agent", HARNESS.public, "--check", "tests")
    approvers = ("--approved-by", BEA.npub, "--approved-by", CAL.npub)

    found = (await verify(whole / "lib", *signers, *approvers, "--approvals=1")).json
    assert (found["landed_by"], found["approved_by"]) == (ADA.public, [BEA.public])
    assert (await verify(shallow, *signers)).json["unconfirmed_approvals"] == [BEA.public]
    for folder, words, reason in [
        (whole, approvers, f"no approval by {CAL.npub}"),
        (whole, ("--landed-by", BEA.npub), "Someone else landed it"),
        (whole, ("--agent", BEA.npub), "Another agent"),
        (whole, ("--check", "lint"), "lint failed"),
        (whole, ("--check", "docs"), "docs was not run"),
        (whole, ("--landed-by", "Ada"), "users get --name NAME"),
        (shallow, approvers[:2], "git fetch --deepen"),
        (shop.home, (), "Run this in a clone"),
    ]:
        assert reason in (await verify(folder, "HEAD", *words)).complaint
    assert not [x for x in (shop.folder / "home").rglob("*") if x.is_file()]


def test_kept_commits_are_approved_as_a_whole_in_a_clone_that_is_deep_enough(shop):
    shop.sh("for n in 1 2 3; do git commit --allow-empty -m $n; done")
    task = shop.worked(f"{edit(3)}; git commit -am One; {edit(9)}; git commit -am Two")
    shop.land(task, approvals=(approval_of(task, BEA),), keeps_commits=True)
    assert verified(clone(shop, "deep", "--depth=3"), "HEAD").approvers == [BEA.public]
    assert verified(clone(shop, "shallow", "--depth=2"), "HEAD").change is None


def test_an_approval_is_for_its_own_tree_and_lines(shop):
    task = shop.worked(edit(3))
    stale = approval_of(task, BEA)
    shop.turn(task, edit(15))
    shop.land(task, approvals=(stale,))
    with pytest.raises(InvalidReceipt, match="do not belong together"):
        verified(shop.root, "HEAD")

    task = shop.worked(edit(9), "two")
    approval = approval_of(task, BEA)
    shop.sh(f"{edit(11)}; git commit -am Near")
    shop.land(task, approvals=(approval,))
    assert verified(shop.root, "HEAD").approvers == []


def test_it_holds_for_no_other_files_and_cannot_be_used_again(shop):
    landing = shop.land(shop.worked(edit(3)))
    commit = head_of(shop)
    shop.sh(f"{edit(9)}; git commit -am Later")
    later, tree = shop.git("rev-parse", "HEAD", "HEAD^{tree}").encode().split()
    shop.sh(f"git reset {landing.commit}; git commit -a --amend --no-edit")
    for name, reason in [
        ("HEAD", "for other files"),
        (stored(shop, re.sub(rb"^tree \w+", b"tree " + tree, commit)), "for other files"),
        (stored(shop, commit.replace(landing.onto.encode(), later, 1)), "other parents"),
        (landing.onto, "has no receipt"),
    ]:
        with pytest.raises(InvalidReceipt, match=reason):
            verified(shop.root, name)
    shop.sh(f"git replace {landing.onto} {landing.commit}")
    with pytest.raises(InvalidReceipt, match="has no receipt"):
        verified(shop.root, landing.onto)


@pytest.mark.parametrize("keeps_commits", [False, True])
def test_it_cannot_be_moved_onto_a_commit_that_it_would_take_back(shop, keeps_commits):
    task = shop.worked(f"{edit(3)}; git commit -am One; {edit(9)}")
    landing = shop.land(task, destination=Destination.NEW_BRANCH, keeps_commits=keeps_commits)
    verified(shop.root, landing.commit)
    shop.sh("echo fixed >fix.py; git add fix.py; git commit -m Fix")
    commit = shop.sh(f"git cat-file commit {landing.commit}").encode()
    moved = re.sub(rb"(?m)^parent \w+", f"parent {shop.git('rev-parse', 'HEAD')}".encode(), commit)
    with pytest.raises(InvalidReceipt, match="other parents"):
        verified(shop.root, stored(shop, moved))


def test_no_part_can_be_altered_or_swapped(shop):
    task = shop.worked(edit(3))
    shop.land(task, approvals=(approval_of(task, BEA),), checks={"tests": False})
    commit = head_of(shop)
    receipt = Receipt.in_commit(commit)
    header, tree = receipt.as_header(), shop.git("rev-parse", "HEAD^{tree}")
    fields = json.loads(header.partition(b" ")[2])
    by_another = Receipt.issue(CAL, tree, shop.git("rev-parse", "HEAD^"), receipt.work, ())

    def with_(**changes):
        return b"buzz-receipt %s\n" % json.dumps(fields | changes).encode()

    for changed, error, reason in [
        (header.replace(b"false", b"true"), InvalidReceipt, "signature"),
        (header.replace(BEA.public.encode(), CAL.public.encode()), InvalidReceipt, "signature"),
        (with_(approvals=[]), InvalidReceipt, "do not belong"),
        (with_(work=fields["landing"]), InvalidReceipt, "signature"),
        (by_another.as_header(), InvalidReceipt, "do not belong"),
        (with_(format=2, landing="new"), NewerFormat, "Upgrade"),
        (with_(approvals=fields["approvals"] * 21), InvalidReceipt, "damaged"),
        (header[:200] + b"\n", InvalidReceipt, "damaged"),
        (b"buzz-receipt \xff\xfe\n", InvalidReceipt, "damaged"),
        (b"buzz-receipt\n", InvalidReceipt, "damaged"),
        (b'buzz-receipt {"x":' + b"[" * 5_000_000 + b"\n", InvalidReceipt, "damaged"),
    ]:
        with pytest.raises(error, match=reason):
            verified(shop.root, stored(shop, commit.replace(header, changed)))
    assert verified(shop.root, stored(shop, commit.replace(header, with_()))).approvers


@pytest.mark.parametrize("name", ["", "--help", "^HEAD", "HEAD..HEAD", "HEAD:cart.py", "\udcff"])
def test_what_names_no_commit(shop, name):
    with pytest.raises(BuzzError, match="knows no commit"):
        verified(shop.root, name)
