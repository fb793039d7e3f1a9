from tests.support.waiting import until

PLAN = "# Plan\nfreeze\ntag\npublish"


async def test_edits_to_different_lines_merge(in_general, bo):
    await bo.save_canvas(bo.general, PLAN, None)
    async with in_general() as ada:
        await ada.press("ctrl+o")
        await ada.sees("publish")
        await ada.press("e")
        await ada.type(" on Friday")
        await bo.save_canvas(bo.general, PLAN.replace("freeze", "thaw"), bo.general.canvas.revision)
        await ada.press("ctrl+s")
        await ada.sees("Bo's changes merged in")
        await until(lambda: bo.general.canvas.text == "# Plan\nthaw\ntag\npublish on Friday")


async def test_a_conflict_shows_both_and_keeps_the_draft_across_a_restart(in_general, bo):
    await bo.save_canvas(bo.general, PLAN, None)
    async with in_general() as ada:
        await ada.press("ctrl+o")
        await ada.sees("publish")
        await ada.press("e")
        await ada.type(" on Friday")
        await bo.save_canvas(bo.general, PLAN + " on Monday", bo.general.canvas.revision)
        await ada.press("ctrl+s")
        await ada.sees("Bo changed the same lines", "publish on Friday", "publish on Monday")
    async with in_general() as ada:
        await ada.press("ctrl+o")
        await ada.sees("resume your draft")
        await ada.press("e", "ctrl+s")
        await ada.sees("A conflict is left", "<<<<<<< yours", ">>>>>>> Bo")
        assert bo.general.canvas.text.endswith("on Monday")
        await ada.press("f7")
        await ada.type("agreed")
        await ada.press("ctrl+s")
        await until(lambda: bo.general.canvas.text == "agreed")


async def test_history_shows_who_changed_what_and_restores(in_general, bo):
    await bo.save_canvas(bo.general, PLAN, None)
    async with in_general() as ada:
        await ada.workspace.save_canvas(ada.panes.current, "# Plan", bo.general.canvas.revision)
        await ada.press("ctrl+o", "h")
        await ada.sees("2 revisions", "Ada  current", "-freeze")
        await ada.press("j")
        await ada.sees("+freeze")
        await ada.press("r")
        await ada.sees("e edit", "freeze")
        await until(
            lambda: (bo.general.canvas.author, bo.general.canvas.text) == (ada.workspace.me, PLAN)
        )
        await ada.press("h")
        await ada.sees("3 revisions")
