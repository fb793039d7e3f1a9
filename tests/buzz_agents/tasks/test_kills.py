"""A short run of the soak in `make benchmark-tasks`."""

from tests.support.task_soak import soak


async def test_no_change_is_lost_or_in_the_wrong_task(tmp_path):
    result = await soak(tmp_path, tasks=4, turns=10, seconds_apart=0.4, seconds_between_kills=1)
    assert result.made >= 3 and len(result.kills) == 3
    assert not (result.lost or result.misplaced) and result.is_folder_untouched
