from buzz_agents.tools.dev.server import main

main()
