from depone.cli import main

main()
