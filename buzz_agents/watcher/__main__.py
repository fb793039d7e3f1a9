from buzz_agents.watcher.main import main

main()
