from buzz_agents.cli.entry import main

main()
