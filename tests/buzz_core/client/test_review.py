from buzz_core.client.api.repositories import RepositoryApi, TicketState
from buzz_core.client.api.review import changes_of
from buzz_core.nostr import Keys
from buzz_core.protocol.git import tickets
from buzz_core.protocol.git.repos import RepoName
from tests.support.git import project_on

PATCH = """Subject: [PATCH] Greet

It was rude.
---
diff --git a/a.txt b/a.txt
--- a/a.txt
+++ b/a.txt
@@ -1 +1,2 @@
 a
+hello
--\x20
2.39.5
"""


async def test_a_patch_saved_with_windows_line_ends_reads_the_same(tmp_path):
    text = PATCH.replace("\n", "\r\n")
    event = tickets.patch(RepoName("a" * 64, "app"), text).sign(Keys.generate())
    state = TicketState(tickets.Ticket.parse(event))
    assert state.text == "It was rude."
    changes = await changes_of(state, None, tmp_path)
    assert [(x.path, x.added, x.removed) for x in changes.files] == [("a.txt", 1, 0)]


async def test_a_copy_that_was_left_half_made_is_finished(relay, tmp_path):
    project = await project_on(relay, tmp_path / "work")
    tip = tickets.Tip(await project.commit({"a.txt": "a"}), [project.url])
    await project.push(project.owner, "HEAD:refs/heads/fix")
    pull = await project.owner.publish(tickets.pull(project.name, "Fix", "", tip))
    copy = tmp_path / "reviews" / project.name.owner / "app.git"
    copy.mkdir(parents=True)
    (copy / "HEAD").write_text("ref: refs/heads/main\n")
    http = await relay.http_client(project.owner.identity)
    changes = await changes_of(await RepositoryApi(http).get_ticket(pull.id), http, tmp_path)
    assert [each.path for each in changes.files] == ["a.txt"]
