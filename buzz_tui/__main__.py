from buzz_tui.main import main

main()
