from buzz_agents.runtime.main import main

main()
