from buzz_core.client.forge import Case
from buzz_core.client.review import files_in
from buzz_core.nostr import Keys
from buzz_core.protocol import tickets
from buzz_core.protocol.repos import RepoName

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


def test_a_patch_saved_with_windows_line_ends_reads_the_same():
    text = PATCH.replace("\n", "\r\n")
    event = tickets.patch(RepoName("a" * 64, "app"), text).sign(Keys.generate())
    assert Case(tickets.Ticket.parse(event)).text == "It was rude."
    assert [(x.path, x.added, x.removed) for x in files_in(text)] == [("a.txt", 1, 0)]
