"""Make a copy of the project with the files that a landing would commit, for checks to run in."""

from buzz_agents.checkouts import check_copies, folders, git
from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.landing.proposal import GITLINK
from buzz_agents.landing.repository import Repository
from buzz_agents.landing.scratch import ScratchRepository


def copy_with(
    task: Checkout, repository: Repository, scratch: ScratchRepository, tree: str
) -> Checkout:
    """The owner's git writes them, with its filters. Submodules stay as the owner has them."""
    with check_copies.to_fill(task) as copy:
        scratch.borrow(copy.snapshot_objects)
        folder, wanted = copy.work_folder, scratch.files_in(tree)
        submodules = {name for name, entry in wanted.items() if entry.mode == GITLINK}
        differing = scratch.difference(copy.info.steps[0].tree, tree).new
        names = [name for name in differing if not folders.top_in(submodules, name)]
        folders.make_writable(folder, names)
        for name, _ in list(folders.statuses(folder, names)):
            folders.remove(folders.path_of(folder, name))
        variables = scratch.objects | {"GIT_INDEX_FILE": str(scratch.new_folder() / "index")}
        repository.run("read-tree", tree, variables=variables)
        write = ("checkout-index", "--force", "-z", f"--prefix={folder}/", "--stdin")
        given = git.listing_of(name for name in names if name in wanted)
        repository.run(*write, given=given, variables=variables)
    return copy
