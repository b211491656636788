from gtta.cli import main

main()
