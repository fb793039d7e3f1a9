"""The screens, in one folder for each subject. `buzz_tui.actions` says how to add one."""
