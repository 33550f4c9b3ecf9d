from graphopt.cli.main import main

main()
