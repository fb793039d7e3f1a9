from buzz_agents.harness.main import main

main()
