"""Checkouts that begin from another, and are merged into it."""

import pytest

from buzz_agents.checkouts.snapshots.contents import CheckoutContents
from tests.support.checkouts import LINES, changed, files_in


def merged(shop, first, second):
    """Return a task that has merged two jobs, and the second one's conflicts."""
    task = shop.task()
    jobs = [shop.task(name, parent=task) for name in ("a", "b")]
    for job, script in zip(jobs, (first, second), strict=True):
        shop.turn(job, script)
    assert task.merge(jobs[0], label="first") == []
    return task, task.merge(jobs[1], label="second")


def test_a_job_begins_from_its_parents_latest_snapshot(shop):
    shop.write(".env", "listed")
    shop.git("config", "buzz.copy", ".env")
    task = shop.task()
    shop.turn(task, "echo a >a; git add a; git commit -qm A; echo b >b")
    latest = files_in(task.work_folder)
    shop.run(task, "echo later >cart.py; rm a; echo later >c")
    shop.write("owners", "later")
    job = shop.task("one/job", parent=task)
    assert files_in(job.work_folder) == latest
    assert (job.info.parent, changed(job), job.holds()) == (task.id, {}, CheckoutContents.NOTHING)
    task.delete()
    state = (
        "git branch --show-current; git log --format=%s; git status --short; git diff main --stat"
    )
    assert shop.run(job, state).startswith("task/one/job\nA\nChange\n?? b\n a | 1 +")
    shop.turn(job, "echo c >b; git commit -q --allow-empty -m B")
    job.undo()
    assert files_in(job.work_folder) == latest


def test_jobs_are_merged_across_a_rename_as_one_step_each(shop):
    task, conflicts = merged(shop, "mv cart.py basket.py", "sed -i 's/line 9/nine/' cart.py; :>b")
    assert conflicts == []
    assert (task.work_folder / "basket.py").read_text() == LINES.replace("line 9", "nine")
    assert changed(task) == {"b": "added", "basket.py": "renamed"}
    assert shop.handle("b").info.is_merged
    assert task.undo() == "second"
    assert (task.work_folder / "basket.py").read_text() == LINES


def test_a_merged_jobs_commits_and_ignored_files_outlast_it(shop):
    shop.write(".gitignore", ".env\n*.log\nnode_modules\nout\n")
    shop.write(".env", "listed")
    shop.write("out/old", "the owner's")
    shop.git("config", "buzz.copy", ".env")
    top = shop.task()
    lead = shop.task("lead", parent=top)
    job = shop.task("job", parent=lead)
    side = "git switch -qc side; git commit -q --allow-empty -m Aside; git switch -q -"
    made = "echo 1 >run.log; mkdir -p node_modules out; :>node_modules/x; echo 2 >out/report"
    shop.turn(job, f"{side}; echo a >a; git add a; git commit -qm Why; {made}")
    for merged_one, into in ((job, lead), (lead, top)):
        into.merge(merged_one, label="merged")
        merged_one.delete()
    assert changed(top) == {"a": "added"} and len(top.info.steps) == 2
    assert not top.snapshot(label="", by="")
    kept = shop.run(top, "git log --format=%s --glob=refs/jobs --not HEAD | sort")
    assert kept.split() == ["Aside", "Why"]
    files = shop.run(top, "cd .git/jobs/*; find . -type f | sort; cat run.log out/report")
    assert files.split() == ["./out/report", "./run.log", "1", "2"]


@pytest.mark.parametrize(
    ("script", "holds"),
    [
        (":>run.log", CheckoutContents.IGNORED_FILES),
        ("git commit -q --allow-empty -m Empty", CheckoutContents.WORK),
        ("true", CheckoutContents.NOTHING),
    ],
)
def test_a_task_that_holds_only_what_it_kept_of_a_job_is_not_empty(shop, script, holds):
    shop.write(".gitignore", "*.log\n")
    job = shop.task("job", parent=(task := shop.task()))
    shop.turn(job, script)
    task.merge(job, label="merged")
    assert task.holds() is holds


def test_a_conflict_lasts_until_its_markers_are_gone(shop):
    task, conflicts = merged(shop, "echo a >src/prices.py", "echo b >src/prices.py")
    marked = "<<<<<<< task\na\n=======\nb\n>>>>>>> job\n"
    assert conflicts == ["src/prices.py"]
    assert task.merge(shop.handle("b"), label="again") == []
    assert (task.work_folder / "src/prices.py").read_text() == marked
    shop.turn(task, "echo other >other")
    assert task.info.conflicts == ("src/prices.py",)
    shop.turn(task, "echo ab >src/prices.py")
    assert task.info.conflicts == ()
    task.undo()
    assert task.info.conflicts == ("src/prices.py",)


def test_a_conflict_names_its_agents_and_is_passed_up_with_its_job(shop):
    top = shop.task()
    lead = shop.task("lead", parent=top)
    scripts = {"a": "echo a >src/prices.py", "b": "echo b >b", "c": "echo c >src/prices.py"}
    jobs = {name: shop.task(name, parent=lead) for name in scripts}
    for name, job in jobs.items():
        shop.turn(job, scripts[name])
        lead.merge(job, label=name, by=name)
    top.merge(lead, label="lead", by="lead")
    assert [(x.name, x.by) for x in top.info.steps[-1].conflicts] == [
        (b"src/prices.py", ("a", "c"))
    ]
    assert lead.paths_since(lead.info.steps[2].tree) == ["src/prices.py"]
    assert lead.paths_since("gone") == ["b", "src/prices.py"]


def test_an_undone_merge_stays_undone_until_its_job_changes(shop):
    task, _ = merged(shop, "echo a >a", "echo b >b")
    job = shop.handle("b")
    task.undo()
    task.merge(job, label="again")
    assert changed(task) == {"a": "added"} and job.info.is_merged
    shop.turn(job, "echo c >c")
    assert not job.info.is_merged


@pytest.mark.parametrize(
    ("first", "second", "sides"),
    [
        (r"printf '\0a' >x", r"printf '\0b' >x", {b"\0a", b"\0b"}),
        ("rm cart.py", "echo b >cart.py", {b"b\n"}),
        ("echo a >cart.py", "rm cart.py", {b"a\n"}),
        ("echo a >x", "mkdir x; echo b >x/y", {b"a\n", b"b\n"}),
        ("mkdir x; echo a >x/y", "echo b >x", {b"a\n", b"b\n"}),
        ("mv cart.py x", "mv cart.py y", {LINES.encode()}),
    ],
)
def test_a_conflict_that_markers_cannot_hold_loses_neither_side(shop, first, second, sides):
    task, conflicts = merged(shop, first, second)
    assert conflicts and task.info.conflicts == tuple(conflicts)
    assert not task.snapshot(label="", by="")
    assert task.info.conflicts == tuple(conflicts)
    assert sides <= {data for data, _ in files_in(task.work_folder).values()}
    shop.turn(task, "rm -f ./*.from-job")
    assert task.info.conflicts == ()
