from igrt.cli.main import main

main()
