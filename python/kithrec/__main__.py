from kithrec.cli import main

main()
