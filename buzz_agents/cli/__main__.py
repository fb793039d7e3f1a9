from buzz_agents.cli.main import main

main()
